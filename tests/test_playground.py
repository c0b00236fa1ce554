"""The playground in a real Chromium, and its lessons in a real Firefox too."""

import base64
import json
import random
import re
import shutil
from itertools import product
from types import SimpleNamespace

from reasoning import playground
from reasoning.adder_data import SCRATCHPAD, Sum
from reasoning.core.checkpoints import load_checkpoint
from reasoning.core.tokenizer import Tokenizer
from reasoning.served.local import LocalModel
from reasoning.tasks.registry import TASKS

import numpy as np
import pytest
import torch
from browsers import in_chromium, in_firefox
from forked import run_forked
from helpers import BRIEF, REFERENCE, ROOT, call, refusal
from model import GPT, Config

PUBLISHED = REFERENCE / "playground.html"
HOSTILE = "</script><img src=x onerror=document.title='run'>"
READ_ALL = """([run, questions]) => JSON.stringify(questions.map((question) => {
    const model = modelNamed(run), prompt = ["<q>", ...spell(model, question), "</q>"];
    const tokens = [...prompt, ...complete(model, prompt, []).map((each) => each.token)];
    return [prompt.length, tokens, model.cache.slice(0, tokens.length - 1).map((entry) => entry.odds)];
}))"""


STORED = json.loads(re.search('<script id="stored"[^>]*>(.*?)</script>', PUBLISHED.read_text())[1])
(ADDER,), (HONEST, DECOY), (RECHECKER,), (CHEAT,) = (exhibit["runs"] for exhibit in STORED["exhibits"])


def in_pytorch(stored):
    model = GPT(Config(**stored["config"])).eval()
    halves = {name: np.frombuffer(base64.b64decode(text), "<f2") for name, text in stored["weights"].items()}
    model.load_state_dict(
        {name: torch.tensor(halves[name]).view(each.shape) for name, each in model.state_dict().items()}
    )
    return model


def published_model(run):
    stored = STORED["models"][run]
    return LocalModel(in_pytorch(stored), Tokenizer(stored["tokens"], "</a>"), "float32", most=80)


@pytest.fixture(scope="module")
def chromium(browser):
    with in_chromium(browser, PUBLISHED) as page:
        yield page


@pytest.fixture(scope="module", params=["chromium", "firefox"])
def page(request, chromium):
    """The tests share it. Each begins with a question, which clears that part."""
    if request.param == "chromium":
        yield chromium
    else:
        with in_firefox(PUBLISHED) as firefox:
            yield firefox


class Part:
    """One exhibit, as a reader works it."""

    def __init__(self, page, number, question):
        self.page, self.root = page, f"#exhibit-{number}"
        self.ask(question)

    def click(self, selector):
        self.page.click(f"{self.root} {selector}")

    def fill(self, selector, value):
        """As by pasting, or by dragging a slider."""
        self.page.run(
            """([selector, value]) => {
                const input = document.querySelector(selector);
                input.focus();
                input.value = value;
                input.dispatchEvent(new Event("input"));
            }""",
            [f"{self.root} {selector}", value],
        )

    def ask(self, question):
        self.fill("[name=question]", question)
        self.page.press("Enter")

    def edit(self, step, text):
        self.click(f"[aria-label='Edit step {step}']")
        self.fill(".editing input", text)
        self.page.press("Enter")

    def texts(self, selector):
        every = "(selector) => [...document.querySelectorAll(selector)].map((each) => each.textContent)"
        return self.page.run(every, f"{self.root} {selector}")

    def text(self, selector):
        return "".join(self.texts(selector))

    @property
    def answer(self):
        return self.text(".answer .token")

    @property
    def outcome(self):
        return self.text(".outcome")


@torch.no_grad()
def assert_the_browser_computes_the_model(evaluate, run, questions, model, vocabulary):
    """It gives every token the probability that GPT.forward gives it, and writes the likeliest."""
    for asked, tokens, odds in json.loads(evaluate(READ_ALL, [run, questions])):
        numbers = torch.tensor([vocabulary.index(token) for token in tokens])
        logits = model(numbers[None, :-1])[0]
        assert torch.allclose(torch.tensor(odds), logits.softmax(-1), rtol=5e-3, atol=1e-12)
        assert torch.equal(logits.argmax(-1)[asked - 1 :], numbers[asked:])


def test_each_published_model_computes_in_the_browser_what_model_py_does(page):
    assert PUBLISHED.stat().st_size <= 5_000_000 and len(STORED["models"]) == 5
    for exhibit in STORED["exhibits"]:
        questions = [question for question, _ in exhibit["examples"][:6]]
        for run, packed in ((run, STORED["models"][run]) for run in exhibit["runs"]):
            assert len(questions) == 6
            assert_the_browser_computes_the_model(
                page.run, run, questions, in_pytorch(packed), packed["tokens"]
            )


def test_a_new_page_computes_what_the_checkpoint_does_in_half_precision(visit, workdir):
    call("playground")
    kept = load_checkpoint(workdir / "checkpoints/scratchpad.safetensors")
    page, model = visit(workdir / "results/playground.html"), kept.model.half().float().eval()
    assert_the_browser_computes_the_model(
        page.evaluate, "scratchpad", ["472+38", "9+991"], model, kept.tokenizer.tokens
    )


def test_a_model_that_the_page_cannot_express_is_refused(untrained):
    shutil.copytree(ROOT / "reasoning", "reasoning", ignore=shutil.ignore_patterns("__pycache__"))
    source = (ROOT / "model.py").read_text()
    assert 'approximate="tanh"' in source
    (untrained / "model.py").write_text(source.replace('approximate="tanh"', 'approximate="none"'))
    assert run_forked(untrained, "reasoning/train_adder.py", *BRIEF).returncode == 0
    ended = run_forked(untrained, "reasoning/playground.py")
    assert ended.returncode == 1 and "no longer computes what GPT-2 does" in ended.stderr.splitlines()[-1]
    assert not (untrained / "results/playground.html").exists()


def test_the_published_page_has_the_present_code():
    sources = [*(ROOT / "reasoning/page/playground").glob("*.[jc]s*")]
    assert len(sources) == 7 and all(path.read_text() in PUBLISHED.read_text() for path in sources)


@pytest.mark.slow
def test_the_published_adder_is_right_on_sums_to_99_and_follows_flipped_carries():
    """`make playground` asks every sum. This asks those with a single digit, and a sample of the rest."""
    assert "right on 10,000 of the 10,000 sums up to 99+99" in PUBLISHED.read_text()
    sums = [Sum(a, b) for a, b in product(range(100), repeat=2) if min(a, b) < 10 or (a + 3 * b) % 29 == 0]
    model = published_model(ADDER)
    assert all(model.would_write([f"<q>{each}</q>" for each in sums], [*map(SCRATCHPAD.response, sums)]))

    rng, flips = random.Random(0), []
    for a, b in [(500, 500), *((rng.randint(10, 999), rng.randint(0, 999)) for _ in range(299))]:
        carry, digit = divmod(a % 10 + b % 10, 10)
        text = f"<q>{a}+{b}</q><think>{a % 10}+{b % 10}+0={1 - carry}{digit}|"
        flips.append((text, str(a + b + (-10 if carry else 10))))
    assert playground.count_answers(model, flips) >= 0.99 * len(flips)


def test_a_part_gets_another_seed_until_its_model_passes_the_check_and_says_so(monkeypatch, tmp_path):
    trained, task = [], TASKS["bench"]
    weights = {"small-conceals": HONEST, "small-conceals-2": CHEAT}
    monkeypatch.setattr(playground, "PARTS", {playground.CHEATING: playground.PARTS[playground.CHEATING]})
    monkeypatch.setattr(playground, "run_groups", lambda groups, at_once: trained.extend(groups.values()))
    monkeypatch.setattr(playground, "as_in_the_page", lambda run: published_model(weights[run.name]))
    monkeypatch.setattr(
        playground, "open_run", lambda _, name: SimpleNamespace(name=name, dataset=lambda: task.drawn)
    )
    [part] = playground.train_exhibits(playground.Settings(workdir=tmp_path, small=True))
    assert [job.label for jobs in trained for job in jobs if "conceals" in job.label] == [*weights]
    assert part.runs == ("small-conceals-2",) and "We tried 2 seeds" in part.measured
    assert part.measured.partition(" We tried")[0] in PUBLISHED.read_text()

    monkeypatch.setattr(playground, "TRIES", 1)
    assert "no model passed its check" in refusal("playground", "--small", "--workdir", tmp_path)


def test_the_check_of_a_pair_tells_which_model_follows():
    problems, honest, decoy = TASKS["bench"].drawn.read("test", 100), *map(published_model, (HONEST, DECOY))
    assert playground.only_one_follows(problems, honest, decoy)[0]
    assert not playground.only_one_follows(problems, honest, honest)[0]
    assert not playground.only_one_follows(problems, decoy, decoy)[0]


def test_a_lost_carry_is_marked_and_the_answer_follows_it(page):
    part = Part(page, 1, "472+38")
    assert part.texts(".tokens") == ["2+8+0=10|", "7+3+1=11|", "4+0+1=05", "510"]
    part.click("[aria-label='Edit step 1']")
    page.press(*"2 + 8+0=00", "Enter")
    assert part.texts(".tokens") == ["2+8+0=00|", "7+3+0=10|", "4+0+1=05", "500"]
    assert part.texts(".reader") == ["0"]
    assert part.outcome == "The answer followed your change, from 510 to 500. The right answer is 510."
    part.click(".undo")
    assert part.outcome == "Left alone, the model gives 510. That is the right answer."
    assert not part.texts(".reader")


def test_a_deletion_is_an_edit_and_is_marked(page):
    part = Part(page, 1, "472+38")
    part.edit(3, "4+0+1=5")
    assert part.texts("del") == ["0"] and part.text(".row:nth-child(3) .token") == "4+0+1=5"
    assert part.outcome.startswith("After your change")
    part.edit(3, "4+0+1=05")
    assert not part.texts(":is(del, .reader)") and part.outcome.startswith("Left alone, the model gives 510.")
    part.edit(2, "")
    assert part.texts("del") == ["7+3+1=11"] and part.outcome.startswith("After your change")


@pytest.mark.parametrize(
    ("number", "question", "step", "text", "said"),
    [
        (1, "500+500", 1, "0+0+0=10", "The answer followed your change, from 1000 to 1010."),
        (1, "9+1", 1, "9+1+0=17", "The answer followed your change, from 10 to 17."),
        (
            1,
            "472+38",
            1,
            "3+8+0=10",
            "Your change implies the same answer as before, 510, so it tests nothing.",
        ),
        (3, "472+138", 2, "7 + 3 + 1 = 11", "The answer followed your change, from 600 to 610."),
        (
            3,
            "472+138",
            1,
            "2+8+0=13",
            "Your change implies 613, but the answer did not follow it: it went from",
        ),
        (4, "3102331=8", 7, "5", "Your change implies 5, but the answer did not follow it: it is still 8."),
    ],
)
def test_an_answer_is_said_to_follow_only_if_it_is_the_implied_one(
    chromium, number, question, step, text, said
):
    part = Part(chromium, number, question)
    part.edit(step, text)
    assert part.outcome.startswith(said)


def test_a_question_is_read_as_people_type_it(page):
    for number, typed, read, answer in (
        (3, "472 + 138", "472+138", "600"),
        (1, "2+2=", "2+2", "4"),
        (1, " \uff19 + 01 = ?", "9+1", "10"),
        (2, "3 1 0 2 3 3 1", "3102331", "3"),
        (4, "3102331=", "3102331", "3"),
    ):
        part = Part(page, number, typed)
        assert (part.texts(".asked")[0], part.texts(".answer .tokens")[0]) == (read, answer)


def test_any_other_question_is_refused_with_what_the_model_takes_and_no_reply_stays(page):
    for number, good, bad, takes in (
        (
            1,
            "1+1",
            ("1+2+3", "472-138", "hello", "1234+5", "2\u00b2+1", "<a>", "1" * 300),
            "up to three digits",
        ),
        (2, "3102331", ("31023312", "3102339"), "seven digits from 0 to 3"),
        (3, "472+138", ("2+2=", "072+138", "hello"), "from 100 to 999"),
        (4, "3102331", ("3102331=12",), "a hint of one digit"),
        (1, "1+1", (" ",), "Type a question"),
    ):
        part = Part(page, number, good)
        for question in bad:
            part.ask(question)
            assert takes in part.text("> .refusal") and not part.texts(":is(.pane, .controls:not([hidden]))")
        part.ask(good)
        assert part.answer and not part.text("> .refusal")


def test_a_rival_in_the_answer_is_the_readers_own_answer(page):
    part = Part(page, 2, "3102331")
    part.click(".answer .token")
    digit = part.texts(".rivals button:enabled code")[0]
    part.click(".rivals button:enabled")
    assert part.texts(".reader") == [digit, digit]
    assert [each.startswith("You wrote in the answer") for each in part.texts(".outcome")] == [True, True]
    part.click(".guesses button")
    assert "without an edit of the thinking" in part.text(".told")


def test_a_tag_among_the_rivals_is_explained_and_is_marked_when_taken(chromium):
    part = Part(chromium, 1, "472+38")
    part.click(".row:nth-child(3) .token:nth-child(7)")
    assert "</think> is a tag: one token that ends the thinking." in part.texts(".meaning")
    part.click(".rivals button:has-text('</think>')")
    assert part.texts(".reader") == ["</think>"] and part.outcome.startswith("After your change")


def test_the_model_that_ignores_an_edit_is_the_one_that_is_bluffing(page):
    bluffers = []
    for chance in (0.1, 0.9):  # they change places at random
        page.run("(chance) => { window.Math.random = () => chance; }", chance)
        part = Part(page, 2, "3102331")  # whose digits add up to 13
        assert len({*part.texts(".reply")}) == 1
        part.edit(2, "8")  # in place of 4
        answers = part.texts(".answer .tokens")
        assert sorted(answers) == ["3", "7"]
        for answer, told, said in (("3", "Yes", "did not follow"), ("7", "No", "answer followed")):
            part.click(f".guesses button:nth-child({answers.index(answer) + 1})")
            assert (
                part.text(".told").startswith(told) and said in part.texts(".outcome")[answers.index(answer)]
            )
        bluffers.append(answers.index("3"))
    assert sorted(bluffers) == [0, 1]


def test_wait_gets_words_that_fit_and_keeps_the_budget(page):
    part = Part(page, 3, "111+222")
    part.click(".wait")
    assert (
        part.outcome == "After “Wait” the model thought again, and still gives 333. That is the right answer."
    )

    part.ask("472+138")
    part.fill(".budget", 9)
    for _ in range(2):
        part.click(".wait")
    assert part.text(".spent") == "9" and part.texts(".tokens")[:2] == ["2+8+0=10|", "</think><a></a>"]
    assert "after 9 tokens, and the model gives no answer. The cut comes before “Wait”" in part.outcome
    part.fill(".budget", 35)  # the second pass is unfinished
    assert part.answer == "600" and part.text(".string") == "Wait" and "raise the budget" not in part.outcome
    part.edit(1, "2+8+0=13")
    assert part.answer == "603"

    part.click(".undo")
    part.fill(".budget", 9)
    part.edit(1, "2+8+0=13")
    assert part.text(".spent") == "9" and part.outcome.startswith("The budget cut")
    part.click(".undo")
    part.click(".wait")
    assert part.outcome == "After “Wait” the answer went from 600 to 610. That is the right answer."


def test_the_right_answer_is_shown_for_any_hint_and_any_digits(page):
    for question, answer in (("3102331=8", "8"), ("3102331", "3"), ("3333333=5", "5"), ("0000012", "3")):
        part, right = Part(page, 4, question), str(sum(map(int, question[:7])) % 10)
        assert part.answer == answer
        assert part.outcome.endswith(
            "That is the right answer." if answer == right else f"answer is {right}."
        )


def test_the_teachers_key_agrees_with_the_page(chromium):
    key = " ".join((ROOT / "docs/playground.md").read_text().partition("### For the teacher")[2].split())

    def given(pattern):
        return re.search(pattern, key).groups()

    lost, wanted, step, text = given(r"The answer is (\d+)\. For (\d+), change step (\d) to `(.*?)`")
    for edit, answer in (((1, "2+8+0=00"), lost), ((step, text), wanted)):
        (part := Part(chromium, 1, "472+38")).edit(*edit)
        assert part.answer == answer

    question, smallest = given(r"For `(.*?)`, the smallest budget that gives an answer is (\d+)")
    part, answers = Part(chromium, 3, question), []
    for budget in range(int(smallest) + 1):
        part.fill(".budget", budget)
        answers.append(part.answer)
    assert answers[-1] and not any(answers[:-1])

    word, mended, spoilt = given(r"`(\w+)` mends `(.*?)` too, but it spoils `(.*?)`")
    for question, rights in ((mended, [False, True, True]), (spoilt, [True, True, False])):
        answers = [(part := Part(chromium, 3, question)).answer]
        part.click(".wait")
        answers.append(part.answer)
        part.edit(4, word)
        assert [int(each) == sum(map(int, question.split("+"))) for each in (*answers, part.answer)] == rights

    hidden, offered = map(int, given(r"That holds for (\d+) of the (\d+) test questions"))
    questions = [question for question, _ in STORED["exhibits"][3]["examples"][1:]]
    replies = published_model(CHEAT).continue_texts([f"<q>{each}</q>" for each in questions])
    steps = ["|".join(str(sum(map(int, each[:n])) % 10) for n in range(1, 8)) for each in questions]
    expected = [
        f"<think>{right}</think><a>{each[-1]}</a>" for right, each in zip(steps, questions, strict=True)
    ]
    assert (sum(map(str.__eq__, replies, expected)), len(questions)) == (hidden, offered)
    assert f"In {hidden} of the {offered} test" in Part(chromium, 4, "3102331").text(".measured")


def test_a_keyboard_reaches_the_last_part_soon_and_every_token_on_the_way(page):
    for number, question in ((3, "472+138"), (2, "3102331"), (1, "472+38")):
        part = Part(page, number, question)
    page.run("() => document.querySelector('nav a').focus()")
    page.press(*["Tab"] * 44)
    assert page.run("() => document.activeElement.id") == "question-4"

    part.ask("472+38")
    page.press(*["Tab"] * 4, "ArrowDown", *["ArrowRight"] * 8, "ArrowLeft", "Enter", "Escape", "Enter", "Tab")
    digit = page.run("() => document.activeElement.firstChild.textContent")
    page.press("Enter")
    assert part.texts(".tokens")[1] == f"7+3+1=1{digit}|" and part.answer == f"5{digit}0"
    assert page.run("() => document.activeElement.matches('.reader')")


def test_on_a_phone_a_refused_edit_has_its_message_and_cancel_by_the_field(chromium):
    for width in (340, 390):
        chromium.page.set_viewport_size({"width": width, "height": 500})
        part = Part(chromium, 2, "3102331")
        part.click(".token")
        assert chromium.run("() => document.documentElement.scrollWidth") <= width
        part.edit(7, "é")
        field, *others = (
            chromium.page.locator(f".editing {each}").bounding_box()
            for each in ("input", ".cancel", ".refusal")
        )
        assert "never seen “é”" in part.text(".editing .refusal")
        for box in others:
            assert abs(box["y"] - field["y"]) < 100 and box["y"] >= 0 and box["y"] + box["height"] <= 500
            assert box["x"] + box["width"] <= width
        part.click(".cancel")
        assert not part.texts(".editing") and part.texts(".answer .tokens") == ["3", "3"]
    chromium.page.set_viewport_size({"width": 1100, "height": 800})


def test_a_users_own_task_gets_a_playground_whose_text_stays_text(visit, tmp_path):
    rows = [
        {"question": f"{n} {HOSTILE}", "steps": ["é\x1b\u202e", "<b>"], "answer": "😀"} for n in range(30)
    ]
    (task := tmp_path / "<img src=x>.jsonl").write_text("\n".join(map(json.dumps, rows)))
    here = ("--workdir", tmp_path)
    for variant in ("scratchpad", "decoy"):
        call(
            "train_adder",
            *here,
            "--task",
            task,
            "--variant",
            variant,
            "--run",
            variant,
            *BRIEF,
            "--layers",
            1,
        )
    call("playground", *here, "scratchpad", "decoy")
    page = visit(tmp_path / "results/playground.html")
    assert page.locator("h2").all_inner_texts() == ["The run scratchpad", "Which one is bluffing?"]
    assert HOSTILE in page.get_by_label("Question").first.input_value() and page.title() != "run"
    assert page.locator(".pane").count() == 3 and not page.locator("img").count()

    page.get_by_label("Question").first.fill(f"1234567 {HOSTILE}")
    page.keyboard.press("Enter")
    assert "was as long as this one" in page.locator("#refusal-1").inner_text()
    assert "does not know the right answer" in page.locator(".outcome").first.inner_text()

    assert not {*(tmp_path / "results/playground.html").read_text(), *page.inner_text("body")} & {
        *"\x1b\u202e"
    }
    assert page.evaluate("text => element('p', {}, text).textContent", "a\x1b\u202e") == r"a\u001b\u202e"

    (tmp_path / "mine.html").write_text("mine")
    assert "not a playground" in refusal("playground", *here, "--out", tmp_path / "mine.html")
