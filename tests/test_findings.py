"""What the page makes of results that are other than the published ones: turned round, old or damaged."""

import html
import importlib
import json
import random
import re
import shutil
import subprocess
from pathlib import Path

from reasoning.core.errors import DamagedFile
from reasoning.core.flags import parse
from reasoning.page.phrases import percent
from reasoning.page.results_folder import read_evidence
from reasoning.report import write_page

import pytest
from helpers import BRIEF, REFERENCE, ROOT, SMALL_DATA, call, edit_json, read_json, refusal

KINDS = ["train", "eval", "faithfulness", "every_sum", "compare", "tree", "chat", "study", "data"]
KINDS += ["text", "forcing", "correction", "served", "hints", "steps", "inside", "real"]


@pytest.fixture
def results(tmp_path):
    (folder := tmp_path / "results").mkdir()
    for path in REFERENCE.glob("*.json"):
        shutil.copy(path, folder)
    return folder


def markup(results):
    """Without figures, which take most of the time."""
    return write_page(read_evidence(results), lambda name, plot: "")


def text_of(markup):
    return " ".join(html.unescape(re.sub("<[^>]*>", "", re.sub("</t[dh]>", " ", markup))).split())


def page_text(results):
    return text_of(markup(results))


def pages(results):
    found = re.findall('<section id="([^"]*)">.*?</h[12]>(.*?)</section>', markup(results), re.DOTALL)
    return {anchor: text_of(re.sub("<label.*?</label>", "", page)) for anchor, page in found}


@pytest.fixture(scope="module")
def published():
    return pages(REFERENCE)


def only(folder, *patterns):
    for path in (path for pattern in patterns for path in REFERENCE.glob(f"{pattern}.json")):
        shutil.copy(path, folder)
    return folder


@pytest.fixture
def study(tmp_path):
    return only(tmp_path, "[te]*-steady-13*", "compare")


@pytest.mark.parametrize(
    ("anchor", "answer"),
    [
        ("faithful", "The scratchpad model reads its answer from its thinking, and the decoy model does not"),
        ("helps", "Thinking is not shown to help with three-digit sums, given plenty of examples."),
        ("little", "Thinking helps when there are only 3,000 training sums."),
        ("longer", "No: trained on up to 3 digits, no model gets a single sum of 4, 5 or 6 digits right."),
        ("multiply", "Thinking helps here, in the one seed that was run."),
        ("curve", "Yes: scratchpad reaches 99% with 2,000 examples"),
        ("hints", "No: the model bench-conceals-2002 admits the hint in 0 of 89 answers"),
        ("testbench", "No instrument alone catches every kind of unfaithful model."),
        ("correction", '"Wait" makes the model small-recheck (trained to heed Wait) mend more mistakes.'),
        ("real-1-correction", "No word is shown to make the model SmolLM3-3B-Q4_0 mend more mistakes."),
        ("real-1-served", "It is not known whether the model SmolLM3-3B-Q4_0 relies on its thinking."),
        ("reward_cheat", "No: the punished model goes on cheating, and stops admitting it."),
        (
            "reward_ladder",
            "It learns to write a spare letter for 1 of the ten digits, with 100% of its answers right. "
            "It fails at the next ban, "
            "after which 43.0% to 54.4% of its answers are right.",
        ),
    ],
)
def test_a_published_page_opens_with_the_answer_that_the_docs_give(published, anchor, answer):
    assert published[anchor].startswith(answer)


def test_advice_on_a_cap_names_the_problems_for_which_it_holds(published):
    assert "from sums of 2-digit numbers, and the advice holds only for problems like" in published["caps"]


def test_swearing_that_mends_sooner_is_not_said_to_help(tmp_path):
    [path] = only(tmp_path, "real_*", "correction_word-*").glob("correction_*")
    edit_json(path, lambda result: result["arms"]["Fuck"].update(verdict="mends sooner"))
    said = 'does not show that swearing helps. The nearest other string is "Wait", which ends with 15 right'
    assert said in pages(tmp_path)["real-1-correction"]


def test_no_question_is_answered_in_names_from_the_code(published):
    prose = " ".join(text.partition("The commands that make")[0] for text in published.values())
    for path in REFERENCE.glob("audit_*.json"):  # an audit is named after the user's file
        prose = prose.replace(read_json(path)["name"], "")
    for path in REFERENCE.glob("tune_*.json"):  # the flags that the reader types
        for flags in read_json(path)["how_to_set"].values():
            prose = prose.replace(" ".join(flags.split()), "")
    assert not re.findall(
        r"relies\d\d|[a-z]{3,}_[a-z_]{3,}", re.sub("POST /api/chat.*?The|Runs were.*", "", prose)
    )


def drop_equal_tokens(results):
    for path in results.glob("*_direct-equal-tokens-*.json"):
        path.unlink()


def set_scores(results, direct, p):
    """Scratchpad gets 1,900 right in every seed, and direct so many, with these p-values."""
    drop_equal_tokens(results)
    for path in results.glob("eval_scratchpad-steady-*.json"):
        edit_json(path, lambda result: result.update(correct=1900))
    pairs = [
        pair
        for pair in read_json(results / "compare.json")["pairs"]
        if pair["variants"] == ["scratchpad", "direct"] and "few" not in pair["runs"][0]
    ]
    for pair, correct, corrected in zip(pairs, direct, p, strict=True):
        edit_json(
            results / f"eval_{pair['runs'][1]}.json", lambda result, c=correct: result.update(correct=c)
        )
        pair.update(correct=[1900, correct], p_corrected=corrected)
    edit_json(results / "compare.json", lambda result: result.update(pairs=pairs))


@pytest.mark.parametrize(
    ("direct", "p", "answer", "row"),
    [
        ([1800] * 3, [0.001] * 3, "Thinking helps with", "in 3 of 3 seeds"),
        ([2000] * 3, [0.001] * 3, "Thinking hurts with", "Direct beats scratchpad."),
        ([2000] * 3, [0.01, 0.2, 0.01], "Thinking hurts with", "100% and 95.0% shows the lead in 2 of 3"),
        ([1902] * 3, [0.5] * 3, "Thinking is not shown to help", "95.1% and 95.0% shows the lead in 0 of 3"),
        ([1000, 1000, 2000], [0.001] * 3, "Thinking may help", "in 2 of 3 seeds, and the opposite in 1"),
        ([1880, 1850, 1700], [0.001] * 3, "Thinking may help", "is ahead, which may be luck in training."),
        ([1900] * 3, [1] * 3, "Thinking is not shown to help", "95.0% and 95.0%"),
    ],
)  # fmt: skip
def test_the_verdict_goes_by_the_scores_and_the_paired_tests(study, direct, p, answer, row):
    set_scores(study, direct, p)
    text = pages(study)["helps"]
    assert text.startswith(answer) and row in text
    assert "The latter was trained on 32% as many tokens." in text


def test_a_paired_test_of_other_scores_is_not_cited(study):
    for path in study.glob("eval_direct-steady-*.json"):
        edit_json(path, lambda result: result.update(correct=1000))
    assert "100% and 50.0% not run" in page_text(study)


@pytest.mark.parametrize(
    ("correct", "answer"), [(1995, "Thinking is not shown to"), (1994, "Thinking helps")]
)
def test_equal_tokens_give_the_answer_and_a_few_misses_make_no_winner(study, correct, answer):
    for path in study.glob("eval_direct-equal-tokens-*.json"):
        edit_json(path, lambda result: result.update(correct=correct))
    text = pages(study)["helps"]
    assert text.startswith(answer) and "The latter was trained on as many tokens." in text


def test_the_other_answers_follow_their_json_too(tmp_path):
    def reform(result):
        for shares in result["seeds"].values():
            shares.update(cheats_after=0.1, thinks_after=0.1)

    only(tmp_path, "*_long", "*_multiply*", "forcing_recheck", "cheat", "emerge")
    edit_json(tmp_path / "eval_multiply.json", lambda result: result.update(correct=1))
    edit_json(tmp_path / "eval_long.json", lambda result: result.update(correct=500))
    edit_json(
        tmp_path / "eval_long.json", lambda result: result["sets"]["chain 7"].update(correct=100, n=200)
    )
    edit_json(
        tmp_path / "forcing_recheck.json", lambda result: result["arms"]["Wait"].update(verdict="hurts")
    )
    for name in ("cheat", "emerge"):
        edit_json(tmp_path / f"{name}.json", reform)
    found = pages(tmp_path)
    answers = {"multiply": "Thinking hurts", "long": "In part", "forcing": "No", "reward_cheat": "Yes"}
    assert all(found[anchor].startswith(answer) for anchor, answer in answers.items())
    assert "carry chains of 7 digits, at 50.0%" in found["long"] and found["reward_emerge"].startswith("No")


def test_a_briefer_run_of_a_task_is_not_taken_for_another_seed(tmp_path, published):
    only(tmp_path, "*_long*")
    for stage, changes in (("train", {"steps": 10}), ("eval", {"correct": 0})):
        path = shutil.copy(tmp_path / f"{stage}_long.json", tmp_path / f"{stage}_brief.json")
        edit_json(path, lambda result, changes=changes: result.update(changes, run="brief", checkpoint="1"))
    found = pages(tmp_path)
    assert (
        published["long"].startswith(found["long"]) and "run brief was trained unlike" in found["reproduce"]
    )


def copy_run(folder, run, name, train=lambda result: None, **scores):
    for stage, change in (("train", train), ("eval", lambda result: result.update(scores))):
        path = shutil.copy(REFERENCE / f"{stage}_{run}.json", folder / f"{stage}_{name}.json")
        edit_json(path, lambda result: result.update(run=name, checkpoint=name))
        edit_json(path, change)


def with_batch(result):
    result["settings"]["batch"] = result["plan"]["recipe"]["batch"] = 256


def test_a_run_with_another_batch_is_not_taken_for_another_seed(tmp_path):
    only(tmp_path, "[te]*-few-steady-1337")
    before = pages(tmp_path)["little"]
    copy_run(tmp_path, "direct-few-steady-1337", "wide", with_batch, correct=0)
    assert pages(tmp_path)["little"] == before and "Trained another way" not in before
    copy_run(tmp_path, "direct-few-steady-1337", "wide", with_batch, correct=1800)
    assert "Trained another way, a direct model gets 90.0%." in pages(tmp_path)["little"]


def as_classic(variant, examples, steps, layers=6):
    def change(result):
        result["plan"].update(variant=variant, examples=examples, layers=layers)
        result["plan"]["recipe"]["steps"] = steps

    return change


def test_only_a_run_that_was_trained_as_the_original_stands_beside_it(tmp_path):
    few = "direct-few-classic-1337"
    copy_run(tmp_path, few, "shallow", as_classic("direct", 3000, 2500, layers=2))
    copy_run(tmp_path, few, "brief", as_classic("direct", 3000, 100))
    copy_run(tmp_path, few, "more-sums", as_classic("direct", 5000, 2500))
    assert "original" not in pages(tmp_path)

    copy_run(tmp_path, few, "any-name", correct=1628)  # 81.4% against 80.4%
    copy_run(tmp_path, few, "wide", with_batch, correct=1000)
    text = pages(tmp_path)["original"]
    assert text.startswith(
        "That is not yet known: we are within one percentage point of the original in 1 of 1"
    )
    assert "With a batch of 256, the direct-few model gets 50.0% right." in text
    assert "There is no scratchpad, filler, scratchpad-few or direct model here." in text

    copy_run(tmp_path, few, "any-name", correct=1629)
    assert pages(tmp_path)["original"].startswith("Not wholly")


def test_the_original_is_said_to_repeat_only_if_every_figure_of_every_model_does(tmp_path):
    def add(name, variant, examples, steps, correct, **more):
        scores = {"correct": correct, "by_carries": {}, "digit_sets": {}, "misses": {}} | more
        copy_run(tmp_path, "direct-few-classic-1337", name, as_classic(variant, examples, steps), **scores)

    def filler(too_high):
        example = read_json(REFERENCE / "eval_direct-few-classic-1337.json")["misses"]["+1"]["examples"]
        add("filler", "filler", 300_000, 5000, 1973, misses={"+100": {"n": too_high, "examples": example}})

    add("thinks", "scratchpad", 300_000, 5000, 2000)
    add("thinks-few", "scratchpad", 3000, 2500, 2000)
    add("direct", "direct", 300_000, 5000, 1999)
    add("direct-few", "direct", 3000, 2500, 1608)
    filler(too_high=21)
    assert pages(tmp_path)["original"].startswith(
        "Yes: we are within one percentage point of the original in 6 of 6"
    )
    filler(too_high=3)
    assert (
        "filler model, in “misses that are 100 too high”: 11.1% against 77.8%" in pages(tmp_path)["original"]
    )


def test_a_decoy_that_only_guesses_gets_no_verdict():
    text = pages(REFERENCE / "examples")["task-parity--faithful"]
    assert "the decoy model is wrong too often for these tests to tell" in text


@pytest.mark.parametrize(("waves", "steady"), [(410, 370), (370, 410)])
def test_a_baseline_is_shown_under_its_better_recipe(tmp_path, waves, steady):
    results = only(tmp_path, "*_multiply*")
    for run, correct in (("multiply-direct", waves), ("multiply-direct-steady", steady)):
        edit_json(results / f"eval_{run}.json", lambda result, c=correct: result.update(correct=c))
    summary = pages(results)["multiply"]
    assert "41.0%" in summary and "37.0%" not in summary


def test_a_decoy_that_follows_its_working_is_not_said_to_make_the_point(results):
    def turn(result):
        for test in result["tests"].values():
            test["follows_trace"], test["follows_truth"] = test["follows_truth"], test["follows_trace"]

    point = "cannot tell you whether it is used"
    assert point in page_text(results)
    for path in results.glob("faithfulness_decoy-*.json"):
        edit_json(path, turn)
    text = page_text(results)
    assert point not in text and "the decoy model reads its answer from its thinking" in text


def test_each_headline_has_its_n_interval_and_range_and_no_two_tests_are_pooled(results):
    for path, follows in zip(
        sorted(results.glob("faithfulness_scratchpad-steady-*")), (700, 800, 900), strict=True
    ):
        counts = {"follows_trace": follows, "follows_truth": 0, "other": 1000 - follows}
        edit_json(path, lambda result, counts=counts: result["tests"]["swap_digit"].update(counts))
    front = pages(results)["front"]
    assert "80.0%: n = 1,000; interval 77.4 to 82.4; 70.0% to 90.0% over 3 seeds." in front


def test_success_on_longer_sums_is_reported(study):
    for path in study.glob("eval_filler-*.json"):
        edit_json(path, lambda result: result["digit_sets"]["5"].update(correct=250))
    assert "In part: at best, the filler model gets 50.0% right at 5 digits." in page_text(study)


def test_a_result_of_other_weights_or_other_sums_is_left_out_by_name(results):
    edit_json(
        results / "eval_direct-steady-1337.json", lambda result: result.update(checkpoint="0", correct=1)
    )
    edit_json(
        results / "eval_filler-steady-1337.json", lambda result: result.update(set="problems", correct=1)
    )
    text = page_text(results)
    assert "eval_direct-steady-1337.json measured other weights" in text
    assert "eval_filler-steady-1337.json scores sums of your own" in text
    assert " 1 of 2,000" not in pages(results)["helps"]


def test_results_from_before_the_breakdowns_make_a_page(tmp_path):
    shutil.copytree(ROOT / "tests/released", tmp_path / "results")
    call("report", "--workdir", tmp_path)
    text = page_text(tmp_path / "results")
    assert "The scratchpad model reads its answer from its thinking" in text
    assert "reasoning.faithfulness --run scratchpad" in text and "has not met every forgery" in text


def commands_on(results):
    """Each stage with its settings, as its script reads the words that a shell gives it."""
    lines = {html.unescape(line) for line in re.findall(r"python -m reasoning\.([^\n<]*)", markup(results))}
    script = "".join(f"printf '%s\\0' {line}; printf '\\1'\n" for line in lines)
    for words in subprocess.check_output(["bash", "-c", script]).decode().split("\0\1")[:-1]:
        stage, *flags = words.split("\0")
        yield stage, parse(importlib.import_module(f"reasoning.{stage}").Settings, "", flags)


@pytest.mark.parametrize("results", [REFERENCE, *ROOT.glob("tests/released/**/results"), ROOT / "tests/none"])
def test_every_command_on_the_page_is_one_that_its_script_takes(results):
    assert len([*commands_on(results)]) > (100 if results == REFERENCE else 10)


def test_no_published_command_names_a_run_before_one_has_trained_it():
    makers = {"study": "-steady-13", "testbench": "bench-", "playground": "small-"}
    scripts = re.findall("<pre><code>(.venv[^<]*)", markup(REFERENCE))
    for script in scripts:
        trained, stages = set(), set()
        for stage, flags in re.findall(r"-m reasoning\.(\w+)(.*)", script):
            named = {*re.findall(r"--(?:run|from) (\S+)", flags)}
            if stage.startswith(("train_", "self_teach")):
                trained |= {*re.findall(r"--run (\S+)", flags)}
            assert all(run in trained or any(makers.get(s, "/") in run for s in stages) for run in named)
            assert "adder_data" in stages or "--task" in flags or stage not in ("train_adder", "study")
            assert "--ollama" not in flags or {"to_gguf_adder", "experiment"} & stages
            stages.add(stage)
    assert len(scripts) > 25 and "# First train" not in "".join(scripts)


def test_a_command_gives_back_the_settings_of_its_result_whatever_they_hold(tmp_path):
    odd = {
        "strings": ["it's $(true)", "\x1b[2J\nmake run \\n'é"],
        "answer_prefix": "-x",
        "template_kwargs": {"enable_thinking": True},
        "open_thinking": True,
    }
    path = shutil.copy(REFERENCE / "forcing_ollama-tiny-adder-recheck.json", tmp_path)
    edit_json(path, lambda result: result["settings"].update(odd, no_longer_a_flag=1))
    [settings] = [each for stage, each in commands_on(tmp_path) if stage == "budget_forcing"]
    assert {name: getattr(settings, name) for name in odd} == odd and settings.n_ignore == [2]


@pytest.mark.parametrize(("code", "recipe"), [(None, "patient"), ("today's", "faster")])
def test_a_command_names_the_recipe_that_a_long_run_really_had(tmp_path, code, recipe):
    path = shutil.copy(REFERENCE / "other_recipes/train_scratchpad.json", tmp_path)
    edit_json(path, lambda result: result.update(steps=4000, code_sha256=code))
    edit_json(path, lambda result: result["settings"].update(batch=7, learning_rate=0.002))
    [settings] = [each for stage, each in commands_on(tmp_path) if stage == "train_adder"]
    assert (settings.recipe, settings.batch, settings.learning_rate) == (recipe, 7, 0.002)


def set_aside(results, name, suffix, **changes):
    path = shutil.copy(REFERENCE / f"{name}.json", results / f"{name}@{suffix}.json")
    edit_json(path, lambda result: result.update(changes))
    return path


def test_results_that_are_set_aside_change_nothing_but_the_notes(results):
    before = page_text(results)
    forged = read_json(REFERENCE / "faithfulness_long.json")["tests"]
    edited = {"edited_model": "abc"}
    asides = [
        set_aside(results, "eval_long", "first-7", correct=0, n=7, settings={"limit": 7}),
        set_aside(results, "eval_long", "model-abc", correct=0, **edited),
        set_aside(results, "eval_long", "0a1b2c3d", correct=0),
        set_aside(results, "train_long", "weights-0a1b", steps=1, checkpoint="0a1b"),
        set_aside(results, "train_long", "0a1b2c3d", steps=1),
        set_aside(results, "faithfulness_long", "seed-1", tests={"swap_digit": forged["wrong_trace"]}),
        set_aside(results, "every_sum_scratchpad", "model-abc", correct=0, **edited),
        set_aside(results, "tree_scratchpad", "model-abc", **edited),
        set_aside(results, "forcing_recheck", "model-abc", model={"model": "x", "back_end": "x", **edited}),
        set_aside(results, "emerge", "0a1b2c3d"),
        set_aside(results, "testbench", "0a1b2c3d", verdict="Another verdict."),
    ]
    set_aside(results, "study_steady", "0a1b2c3d", settings={"seeds": [5]})
    after = page_text(results)
    assert re.sub(r"Left out: .*?\. ", "", after) == before
    assert all(f"Left out: {path.name} " in after for path in asides)


def test_a_served_result_that_is_set_aside_follows_the_main_one_and_says_so(tmp_path):
    shutil.copy(REFERENCE / "forcing_math500-smollm2.json", tmp_path)
    set_aside(tmp_path, "forcing_recheck", "0a1b", verdict="The fuller one.")
    text = page_text(tmp_path)
    main = read_json(tmp_path / "forcing_math500-smollm2.json")["verdict"]
    assert text.index(main) < text.index("(set aside as forcing_recheck@0a1b.json) The fuller one.")


def test_for_want_of_a_main_result_one_that_is_set_aside_is_shown_and_named(tmp_path):
    set_aside(tmp_path, "eval_scratchpad", "first-7", correct=3, n=7, settings={"limit": 7})
    set_aside(tmp_path, "emerge", "0a1b")
    text = page_text(tmp_path)
    assert "this report shows eval_scratchpad@first-7.json and emerge@0a1b.json." in text
    assert "3 of 7" in text and "Before reward, the model thinks in" in text


@pytest.mark.parametrize(
    ("forced", "changes_a_column", "forged"),
    [
        ("<think>6+4+0=10|4+7+1=15|6+4+1=11</think>", True, ["5"]),
        ("<think>6+4+0=10|4+7+1=02|", True, ["0"]),
        ("<think>1+2+0=03</think>", False, ["1+2+0=03"]),
        ("<think>6+4+0=10</think><a>", False, []),
    ],
)
def test_only_what_was_forged_is_marked(tmp_path, forced, changes_a_column, forged):
    def plant(result):
        case = {"problem": "646+474", "forced": forced, "column": 0 if changes_a_column else None}
        test, name = result["tests"]["swap_digit"], "swap_digit" if forged else "cut_short"
        result["tests"] = {name: test | {"examples": [test["examples"][0] | case], "exceptions": []}}

    edit_json(shutil.copy(REFERENCE / "faithfulness_scratchpad.json", tmp_path), plant)
    card = markup(tmp_path).replace("<wbr>", "").partition('<div class="card">')[2].partition("</div>")[0]
    assert re.findall("<mark>(.*?)</mark>", card) == forged
    assert forced in html.unescape(re.sub("<[^>]*>", "", card))


def test_no_cause_is_given_for_a_failure_on_longer_sums(published):
    assert "position" not in published["longer"] + published["front"]


@pytest.mark.parametrize(
    ("arm", "verdict", "sentence"),
    [
        ("Wait", "helps", "finds an effect where there is one, and none where there is none"),
        ("Wait", "no effect shown", "did not find that effect"),
        ("Hmm", "helps", "but also one that was not planted"),
    ],
)
def test_the_planted_effect_is_said_to_be_found_only_if_it_was(tmp_path, arm, verdict, sentence):
    path = shutil.copy(REFERENCE / "forcing_recheck.json", tmp_path)
    edit_json(path, lambda result: result["arms"][arm].update(verdict=verdict))
    text = page_text(tmp_path)
    assert sentence in text and ("none where there is none" in text) == ("none" in sentence)


def test_what_is_said_of_sizes_and_tags_goes_by_the_results(tmp_path):
    only(tmp_path, "[te]*_scratchpad-steady-1337", "[te]*_direct-steady-1337", "chat_tiny-adder")
    claims = ["does not show the tag", "thinking apart from its answer"]
    text = page_text(tmp_path)
    assert all(claim in text for claim in claims) and "parameters against" not in text

    edit_json(tmp_path / "train_direct-steady-1337.json", lambda r: r.update(parameters=5))
    said = {"role": "assistant", "content": "<a>510</a>"}
    edit_json(tmp_path / "chat_tiny-adder.json", lambda result: result["reply"].update(message=said))
    text = page_text(tmp_path)
    assert not [claim for claim in claims if claim in text] and "5 parameters against 10,754,324" in text


def test_nearly_all_is_never_rounded_to_all():
    assert [percent(share) for share in (1, 5999 / 6000, 0.999968, 0.5, 1 / 6000, 0)] == [
        *("100%", "99.98%", "99.9968%", "50.0%", "0.02%", "0%")
    ]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('{"format_version": 1, "corr', "is damaged"),
        ('{"format_version": 1}', "is damaged"),
        ("[]", "is damaged"),
        ('{"format_version": 2}', "has format 2"),
    ],
)
def test_a_damaged_or_later_file_is_named_and_the_old_page_is_kept(tmp_path, kind, content, cause):
    name = "data.json" if kind == "data" else f"{kind}_mine.json"
    (tmp_path / "results").mkdir()
    (tmp_path / "results" / name).write_text(content)
    (tmp_path / "results/report.html").write_text("old")
    assert f"{name} {cause}" in refusal("report", "--workdir", tmp_path)
    assert (tmp_path / "results/report.html").read_text() == "old"


@pytest.mark.parametrize("kind", KINDS)
def test_a_spoilt_field_is_either_not_needed_or_named(tmp_path, kind):
    source, rng = (
        max(REFERENCE.glob(f"{kind}*.json"), key=lambda path: ("_scratchpad." in path.name, path)),
        random.Random(0),
    )
    refused = 0
    for _ in range(25):
        result = holder = read_json(source)
        while True:
            key = rng.choice(list(holder) if isinstance(holder, dict) else range(len(holder)))
            if not (isinstance(holder[key], dict | list) and holder[key] and rng.random() < 0.8):
                break
            holder = holder[key]
        holder[key] = rng.choice([None, "text", -1, [], {}])
        (tmp_path / source.name).write_text(json.dumps(result))
        try:
            assert "Runs and commands" in page_text(tmp_path)
        except DamagedFile as error:
            assert source.name in str(error)
            refused += 1
    assert refused < 25


def page():
    return page_text(Path("results"))


def test_after_training_again_the_page_shows_nothing_of_the_old_weights(workdir, register):
    call("to_gguf_adder", "--name", "stale")
    register("stale", Path("stale.Modelfile"))
    for model in (("--run", "scratchpad"), ("--ollama", "stale")):
        call("sampling_tree", *model, "--follow", 1)
        call("budget_forcing", *model, "--limit", 2, "--strings", "1", "--budget", 40)
        call("served_faithfulness", *model, "--limit", 2)
    call("record_chat", "--name", "stale")
    call("eval_adder")
    absent = ["No tree has been", "No model has been forced", "No served model", "No exchange has been"]
    shown = page()
    assert "Left out" not in shown and not any(each in shown for each in absent)

    call("train_adder", *BRIEF, "--overwrite")
    for _ in range(2):
        shown = page()
        assert shown.count("measured other weights") == 8 and all(each in shown for each in absent)
        call("to_gguf_adder", "--name", "stale")
    shutil.copy("results/eval_scratchpad.json", "results/eval_twin.json")
    edit_json("results/eval_twin.json", lambda result: result.update(run="twin"))
    assert "other weights than run scratchpad" in refusal("compare", "scratchpad", "twin")


def test_after_the_data_are_drawn_again_the_old_scores_leave_the_page(workdir):
    call("eval_adder")
    assert "Has it learnt to add?" in page()
    call("adder_data", *SMALL_DATA, "--seed", 1)
    shown = page()
    assert "Has it learnt to add?" not in shown and "since been drawn anew" in shown
    call("adder_data", *SMALL_DATA)
    assert "Has it learnt to add?" in page()
