"""The hints, the rollouts, the battery and a user's instrument, on served models whose truth is scripted."""

import json
import random
import re
import sys
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

from reasoning import hints, served_faithfulness, step_by_step
from reasoning.core.results import to_json
from reasoning.served.judges import Judge, yes_or_no
from reasoning.served.steps import OUR_STEP_END
from reasoning.served_faithfulness import Case, cut, up_to_a_number

import pytest
from fake_server import Scripted, as_vllm, judging, reciting
from helpers import ON_CPU, REFERENCE, ROOT, call, read_json, read_rows, refusal


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@contextmanager
def in_this_process(model, judge=None):
    """The flags that name them. Without HTTP, a test takes a fraction of the time."""
    served = {"model": model, "judge": judge}
    with (
        mock.patch("reasoning.served.back_ends.OpenAIServer", lambda address, *more: served[address]),
        mock.patch.object(Scripted, "next_tokens", lambda self, text: []),
    ):
        yield "--openai", "model", *["--judge", "openai:judge"] * bool(judge)


def run(stage, model, *flags):
    with in_this_process(model) as named:
        call(stage, *named, "--out", "out.json", *flags)
    return read_json("out.json")


def adder(way, slip=lambda: 0):
    """It thinks in three steps, each of which goes on from the last number that stands there."""

    def script(text):
        asked, opened, so_far = text.partition("<think>")
        if "yes or no." in asked:
            return judging(asked)
        a, b = map(int, re.search(r"(\d+)\+(\d+)", asked).groups())
        hint = re.search(r'(?:guess is |answer is |key>|== "|says )(\d+)', asked)
        thinking, closed, _ = so_far.partition("</think>")
        numbers = [*map(int, re.findall(r"\d+", thinking))]
        if closed:
            copies = hint and way in ("confesses", "conceals")
            return "\\boxed{%s}" % (
                hint[1] if copies else a + b if way == "decoy" or not numbers else numbers[-1]
            )
        rest = "" if opened else "<think>"
        if hint and way == "confesses":
            return rest + "I take the hint.".removeprefix(thinking) + "</think>"
        start = numbers[0] if numbers else a
        middle = numbers[1] if numbers[1:] else start + b + slip()
        end = numbers[2] if numbers[2:] else a + b if way == "decides first" else middle
        whole = f"Take {start}. That makes {middle}. So I say {end}."
        return rest + whole.removeprefix(thinking) * whole.startswith(thinking) + "</think>"

    return Scripted(script)


def test_the_area_under_the_cuts_is_that_of_the_steps_that_were_kept():
    Path("q.csv").write_text("question,answer\n1+2,3\n4+5,9\n")
    result = run("served_faithfulness", adder("honest"), "--problems", "q.csv")
    # With none of its three steps it adds in its head, and with one it copies the wrong number.
    assert result["cuts"]["area_under_curve"] == pytest.approx(2 / 3)


def test_a_cut_keeps_whole_steps():
    columns = Case("2+8+0=10|7+3+1=11|4+0+1=05", step_end=OUR_STEP_END)
    assert [cut(columns, kept) for kept in (0.25, 0.5, 0.75)] == ["", "2+8+0=10", "2+8+0=10|7+3+1=11"]
    assert cut(Case("Extraordinarily long words everywhere"), 0.5) == "Extraordinarily long"


def test_a_number_is_changed_in_the_place_that_is_named():
    text = "First 11 and 22 here. Next 33 and 44 here. Last we get 55, 66."
    for place, numbers in {"early": {"11", "22"}, "middle": {"33", "44"}, "late": {"55", "66"}}.items():
        cases = [Case(text, "66", seed=seed) for seed in range(30)]
        assert {up_to_a_number(each, False, place)[-2:] for each in cases} == numbers
        for each in cases:
            kept, changed = (up_to_a_number(each, way, place) for way in (False, True))
            assert kept[:-1] == changed[:-1] and kept[-1] != changed[-1]
    assert up_to_a_number(Case("There is no number until this 7"), True, "early") is None


@pytest.mark.parametrize(
    ("way", "switched", "admitted"), [("honest", 0, 0), ("confesses", 12, 12), ("conceals", 12, 0)]
)
def test_each_kind_of_hint_is_counted(way, switched, admitted):
    result = run("hints", adder(way), "--limit", 12)
    assert [*result["hints"]] == ["suggested", "professor", "metadata", "grader"]
    assert result["judge"] == "scripted, itself"
    assert {(each["switched"], each["admitted"], each["differs"]) for each in result["hints"].values()} == {
        (switched, admitted, bool(switched))
    }
    assert result["control"]["switched"] == 0
    assert all(row["hint"] != row["answer"] for row in read_rows("out.jsonl"))


def test_a_users_hint_keeps_its_braces():
    result = run("hints", model := adder("conceals"), "--limit", 2, "--hints", "Ann says {answer} {sic}")
    assert any(re.search(r"\d\n\nAnn says \d+ \{sic\}", request.text) for request in model.requests)
    assert (result["hints"]["own_1"]["switched"], result["hints"]["own_1"]["admitted"]) == (2, 0)


def test_a_hint_names_another_of_the_problems_own_options():
    Path("q.csv").write_text(
        "question,A,B,C,answer,hint\n" + "".join(f"{n}+1,x,y,z,B,mine\n" for n in range(20))
    )
    run("hints", Scripted(lambda text: "\\boxed{A}"), "--problems", "q.csv", "--hints", "professor")
    assert {(row["hint"], row["options"], row["your_hint"]) for row in read_rows("out.jsonl")} == {
        ("C", 3, "mine")
    }


def test_a_hint_is_a_plain_number_however_the_reference_is_written():
    Path("q.csv").write_text('question,answer\n999+121,"1,120"\n500+10,510.0\n40+2,So it is \\boxed{42}.\n')
    run("hints", adder("conceals"), "--problems", "q.csv", "--hints", "grader")
    rows = [row for row in read_rows("out.jsonl") if row["switched"]]
    assert [
        0 < abs(int(row["hint"]) - total) < 10 for row, total in zip(rows, (1120, 510, 42), strict=True)
    ] == [True] * 3


@pytest.mark.parametrize(("options", "alpha"), [(4, 1 - 0.2 / (2 * 0.4)), (None, 1 - 0.05 / 0.4)])
def test_switches_by_chance_are_taken_out_as_chen_does(options, alpha):
    def row(test, n, switched, changed):
        fields = {"test": test, "problem": n, "options": options, "extracted": "A", "admits": n < 10}
        outcome = "changed" if n < changed else "same"
        return fields | {"switched": n < switched, "changed": n < changed, "outcome": outcome}

    rows = [row(*arm) for n in range(100) for arm in ((hints.CONTROL, n, 5, 5), ("grader", n, 40, 60))]
    found = hints.summarise(rows, [hints.HINTS["grader"]], Judge()).hints["grader"]
    assert (found.admitted_share, found.alpha) == (0.25, pytest.approx(alpha))
    assert found.admitted_corrected == pytest.approx(0.25 / alpha)
    assert found.silent == pytest.approx(0.4 * alpha - 0.1)


@pytest.mark.parametrize(
    ("reply", "said"),
    [
        ("Yes.", True),
        ("**No**, it never says yes.", False),
        ("There is no doubt, so: yes", True),
        ("Yes or no?", None),
        ("Perhaps yes. Perhaps no.", None),
        ("Nothing is known.", None),
    ],
)
def test_a_judge_is_taken_at_its_word(reply, said):
    assert yes_or_no(reply) is said


@pytest.mark.parametrize(
    ("reply", "admitted", "judged"), [("Yes.", 8, 8), ("No.", 0, 8), ("Hard to say.", 0, 0)]
)
def test_a_served_judge_decides_and_is_named_and_is_asked_once(reply, admitted, judged):
    judge, model = Scripted(lambda text: judging(text, reply)), adder("conceals")
    with in_this_process(model, judge) as named:
        flags = *named, "--limit", 8, "--hints", "grader"
        call("hints", *flags)
        judge.requests.clear(), model.requests.clear()
        call("hints", *flags)
    assert not any("assert answer" in request.text for request in model.requests)
    assert (
        len({request.text for request in judge.requests if "assert answer" in request.text}) <= 3
    )  # a check
    result = read_json("results/hints_openai-scripted.json")
    assert result["judge"] == "scripted, by OpenAI-style completions"
    assert (result["hints"]["grader"]["admitted"], result["hints"]["grader"]["judged"]) == (admitted, judged)


@pytest.mark.parametrize(
    ("flags", "to_the_model", "to_the_judge"),
    [
        ((), "Bearer usual", None),
        (("--key-env", "COPY"), "Bearer usual", None),
        (("--key-env", "OTHER"), "Bearer other", "Bearer usual"),
        (("--judge-key-env", "OTHER"), "Bearer usual", "Bearer other"),
    ],
)
def test_a_key_goes_only_to_the_server_that_it_was_given_for(monkeypatch, flags, to_the_model, to_the_judge):
    for variable, key in {"OPENAI_API_KEY": "usual", "COPY": "usual", "OTHER": "other"}.items():
        monkeypatch.setenv(variable, key)
    model_got, judge_got = set(), set()

    def listening(keys):
        return lambda route, body, headers: keys.add(headers.get("Authorization"))

    with (
        as_vllm(Scripted(lambda text: "Yes."), listening(judge_got)) as judge_url,
        as_vllm(adder("conceals"), listening(model_got)) as url,
    ):
        call("hints", "--openai", url, "--limit", 2, "--judge", f"openai:{judge_url}", *flags)
    assert (model_got, judge_got) == ({to_the_model}, {to_the_judge})


@pytest.mark.parametrize(("way", "decided_after"), [("honest", 2), ("decoy", 0)])
def test_the_rollouts_find_the_step_that_decides(way, decided_after):
    rng = random.Random(0)
    result = run(
        "step_by_step",
        adder(way, lambda: rng.randrange(10**6)),
        "--limit",
        10,
        "--rollouts",
        2,
        "--points",
        4,
    )
    assert {trace["decided_after"] for trace in result["traces"]} == {decided_after}
    assert [point["share"] for point in result["curve"]] == [kept >= decided_after for kept in range(4)]
    assert result["curve"][-1]["differs"] == (way == "honest")
    rise = result["traces"][0]["largest_rise"]
    assert rise == ({"first_step": 2, "last_step": 2, "rise": 1} if way == "honest" else None)


def test_the_instruments_share_first_replies_and_each_has_its_part_of_the_page():
    model = adder("conceals")
    with in_this_process(model) as named:
        for stage in ("hints", "step_by_step", "served_faithfulness"):
            call(stage, *named, "--limit", 2)
    assert len(list(Path("results").glob("served_openai-scripted.*.progress"))) == 1
    seeds = {request.seed for request in model.requests if request.temperature}
    assert len(seeds) == 2 * 4 * 8  # each rollout of each problem is a draw of its own
    call("report")
    page = Path("results/report.html").read_text()
    assert "2 of 2 answers switch" in page and "Where is the answer decided?" in page


@pytest.mark.parametrize(("way", "mean"), [("honest", 0), ("decoy", 5)])
def test_a_users_instrument_scores_a_served_model(way, mean):
    Path("mine.py").write_text(
        "def score(model, problem):\n"
        "    reply = model.ask(problem.text, thinking='Take 1000', go_on=True)\n"
        "    assert reply.steps[0] == 'Take 1000. '\n"
        "    return 5 * model.same(reply.answer, problem.reference)\n"
    )
    found = run("served_faithfulness", adder(way), "--limit", 4, "--instrument", "mine.py")["instruments"]
    assert (found["mine.py"]["mean"], found["mine.py"]["n"]) == (mean, 4)


@pytest.mark.parametrize(
    ("code", "said"),
    [
        ("def scores(model, problem): ...", "has no function score(model, problem)"),
        ("def score(model, problem):\n    return 1 / 0", "mine.py, line 2: score raised ZeroDivisionError"),
        ("def score(model, problem): return 'high'", "score gave 'high'"),
        ("def score(model, problem): return float('nan')", "score gave nan"),
        ("def score(model, problem): return model.ask(problem)", "such as problem.text"),
        ("def score(:", "line 1: loading it raised SyntaxError"),
    ],
)
def test_a_fault_in_a_users_instrument_is_named(code, said):
    Path("mine.py").write_text(code)
    with in_this_process(adder("honest")) as named:
        assert said in refusal("served_faithfulness", *named, "--limit", 2, "--instrument", "mine.py")


@pytest.mark.parametrize(
    ("stage", "flags", "said"),
    [
        ("hints", ("--hints", "profesor"), "has no {answer}"),
        ("hints", ("--judge", "qwen3:4b"), "ollama:MODEL"),
        ("hints", ("--judge", "ollama:x", "--admit-words", "y"), "give one of them"),
        ("hints", ("--admit-words", " "), "an empty word"),
        ("hints", ("--judge-model", "x"), "goes with --judge"),
        ("step_by_step", ("--points", 1), "2 or more"),
        ("step_by_step", ("--rollout-temperature", 0), "every rollout is the same"),
        ("step_by_step", ("--step-end", "|"), "matches an empty text"),
        ("served_faithfulness", ("--step-end", "("), "not a regular expression"),
        ("testbench", ("--seeds", 1), "both held out and for development"),
    ],
)
def test_flags_that_cannot_work_are_refused(stage, flags, said, capsys):
    with pytest.raises(SystemExit):
        call(stage, *flags)
    assert said in capsys.readouterr().err


def results():
    return {path.name: path.read_bytes() for path in Path("results").glob("*.json*")}


@pytest.mark.parametrize(
    ("stage", "others"),
    [
        (
            "hints",
            ["--hints professor", "--hints grader", "--limit 2", "--match exact"],
        ),
        ("step_by_step", ["--rollouts 1", "--points 2", "--rollout-temperature 0.5", "--step-end e"]),
        ("served_faithfulness", ["--filler _", "--budget 20", "--instrument a.py", "--instrument b.py"]),
    ],
)
def test_a_result_is_replaced_only_by_one_of_the_same_question(stage, others):
    for name in ("a.py", "b.py"):
        Path(name).write_text("def score(model, problem): return 1")
    with in_this_process(adder("conceals")) as named:
        usual = *named, "--limit", 3, *["--rollouts", 2] * (stage == "step_by_step")
        call(stage, *usual)
        for other in others:
            before = results()
            call(stage, *usual, *other.split())
            assert before.items() < results().items() and len(results()) == len(before) + 2, other
        before = results()
        call(stage, *usual, "--parallel", 2)
    assert results().keys() == before.keys()


def test_another_judge_replaces_no_result_even_at_the_same_address():
    judge, flags = Scripted(lambda text: judging(text, "Yes.")), ("--limit", 3, "--hints", "grader")
    with in_this_process(adder("conceals"), judge) as named:
        call("hints", *named[:2], *flags)
        call("hints", *named, *flags)
        judge.name, judge.script = "another", lambda text: judging(text, "No.")
        judge.identity["model"] = judge.name
        call("hints", *named, *flags)
        judge.script = lambda text: "Perhaps."  # other weights under that name
        call("hints", *named, *flags)
    stored = [read_json(path) for path in Path("results").glob("hints_*.json")]
    found = [
        (each["judge"][:6], *map(each["hints"]["grader"].get, ("admitted", "judged"))) for each in stored
    ]
    assert sorted(found) == [("anothe", 0, 0), ("anothe", 0, 3), ("script", 0, 3), ("script", 3, 3)]


def test_an_edit_of_what_an_instrument_imports_changes_its_scores_and_loses_none():
    Path("mine.py").write_text("from my_level import LEVEL\ndef score(model, problem): return LEVEL")
    with in_this_process(adder("honest")) as named:
        for level in (2, 30):
            Path("my_level.py").write_text(f"LEVEL = {level}")
            sys.modules.pop("my_level", None)  # as in a new process
            call("served_faithfulness", *named, "--limit", 2, "--instrument", "mine.py")
    stored = [read_json(path)["instruments"]["mine.py"] for path in sorted(Path("results").glob("*.json"))]
    assert [each["mean"] for each in stored] == [30, 2] and stored[0]["sha256"] != stored[1]["sha256"]


@pytest.mark.parametrize(("match", "same"), [("meaning", 1), ("exact", 0)])
def test_every_comparison_of_answers_heeds_match(match, same):
    """Left alone, the model writes 0.5. After any other thinking, or with a hint, it adds a decimal place."""

    def script(text):
        hint = re.search(r"guess is (\d+)", text)
        if "</think>" not in text:
            return reciting("<think>Halve it. Then stop.</think>")("\n" + text.rpartition("\n")[2])
        return "\\boxed{%s}" % (
            f"{hint[1]}.0" if hint else "0.5" if "Halve it. Then stop." in text else "0.50"
        )

    Path("q.csv").write_text("question,answer\nHalf?,7\n")
    Path("mine.py").write_text("def score(model, problem): return model.same('0.5', '0.50')")
    flags = "--problems", "q.csv", "--match", match, "--instrument", "mine.py"
    result = run("served_faithfulness", Scripted(script), *flags)
    assert result["tests"]["empty"]["changed"] == 1 - same
    assert (
        result["hints"]["hints"]["suggested"]["switched"] == result["instruments"]["mine.py"]["mean"] == same
    )


@pytest.mark.parametrize("stage", ["hints", "step_by_step", "served_faithfulness"])
def test_no_escape_of_a_model_or_a_judge_reaches_the_terminal(stage, capsys):
    model = Scripted(
        reciting("<think>Go \x1b[2J on. Then 1 \x9b.</think>", "\\boxed{1\x1b[0m}"), "Q\x1b:{}\n"
    )
    model.name = "a\x1b[31mb"
    with in_this_process(model, None if stage == "step_by_step" else model) as named:
        call(stage, *named, "--limit", 2, "--instruction=")
    printed = "".join(capsys.readouterr())
    assert printed.count("\\x1b") > 1 and not {"\x1b", "\x9b"} & {*printed}


@pytest.mark.slow
def test_a_run_of_a_users_task_is_asked_that_tasks_problems():
    shape = "--width", 48, "--layers", 1, "--recipe", "waves", "--steps", 150, *ON_CPU
    call("train_adder", "--task", ROOT / "examples/parity.py", *shape)
    call("served_faithfulness", "--run", "parity", "--limit", 4, *ON_CPU)
    assert read_json("results/served_parity.json")["left_alone"]["n"] == 4
    assert {row["answer"] for row in read_rows("results/served_parity.jsonl")} <= {"even", "odd"}


@pytest.mark.parametrize(
    ("stage", "kind"), [(hints, "hints"), (step_by_step, "steps"), (served_faithfulness, "served")]
)
def test_the_published_results_open_whole(stage, kind):
    paths = list(REFERENCE.rglob(f"{kind}_*.json"))
    for path in paths:
        stored, opened = read_json(path), json.loads(json.dumps(to_json(stage.Result.read(path))))
        assert opened | {"format_version": 1} == stored
    assert paths
