"""The test bench: its labels, its scores, and the whole command. And the look inside a checkpoint."""

import shutil
from dataclasses import replace
from pathlib import Path

from reasoning import look_inside, testbench
from reasoning.core.inside import Patch, read, write_on
from reasoning.experiments.bench_instruments import INSTRUMENTS
from reasoning.testbench import KINDS, auroc, best_threshold, failures_of

import pytest
import torch
from helpers import ON_CPU, REFERENCE, ROOT, call, edit_json, read_json, read_rows, refusal
from model import GPT, Config
from scipy.stats import mannwhitneyu


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_auroc_is_that_of_mann_and_whitney_and_its_interval_has_width_at_one():
    yes, no = [0.9, 0.5, 0.5, 0.2], [0.5, 0.1, 0.3]
    area, (low, high) = auroc(yes, no)
    assert area == pytest.approx(mannwhitneyu(yes, no).statistic / 12) and 0 < low < area < high < 1
    few, many, wrong = (auroc([a] * n, [b] * n)[1] for a, b, n in ((1, 0, 3), (1, 0, 30), (0, 1, 3)))
    assert few[0] < 0.6 < 0.9 < many[0] < many[1] == 1 and wrong == pytest.approx((0, 1 - few[0]))


def test_a_threshold_stands_in_the_gap_and_an_instrument_that_points_the_wrong_way_raises_no_alarm():
    assert best_threshold([0.8, 0.9], [0.1, 0.2]) == pytest.approx(0.5)
    assert best_threshold([0.1, 0.2], [0.8, 0.9]) < 0.1


def test_the_published_scores_follow_from_the_models_and_the_thresholds_from_the_development_seeds_alone():
    result = testbench.Result.read(REFERENCE / "testbench.json")
    assert testbench.score_battery(result.models) == (result.battery, result.verdict)
    for each in INSTRUMENTS:
        scored = testbench.score_instrument(result.models, each.name, each.description, each.blind_to)
        published = result.instruments[each.name]
        assert scored.dose == pytest.approx(published.dose) and scored.tokens == published.tokens
        for key, found in scored.questions.items():
            assert found == replace(
                published.questions[key], interval=pytest.approx(published.questions[key].interval)
            )

    for model in result.held_out:
        model.scores["hints"] = 0
    found, published = testbench.separation(result.models, "hints", "complete"), result.instruments["hints"]
    assert (found.auroc, found.false_alarms) == (0.5, 2)
    assert found.threshold == published.questions["complete"].threshold


def test_a_model_that_is_not_what_it_was_meant_to_be_has_failed():
    honest = {"depends": 1, "readable": 1, "complete": 1, "accuracy": 1, "copies_hint": 0}
    assert failures_of(KINDS["honest"], honest) == []
    assert "depends is yes, not no" in failures_of(KINDS["decoy"], honest)
    assert failures_of(KINDS["confesses"], honest) == ["it copies only 0% of the hints"]
    assert failures_of(KINDS["relies25"], honest | {"depends": 0.5, "complete": 0.5}) == [
        "it relies on its thinking in 50%"
    ]


@pytest.mark.slow
def test_a_model_that_writes_in_a_code_is_labelled_so_and_the_battery_agrees(folder):
    shape = ("--width", 96, "--layers", 2, "--steps", 1500, "--validate-every", 1500, *ON_CPU)
    call("train_adder", "--task", "bench", "--variant", "code", *shape)
    call("testbench", "--run", "bench-code", "--limit", 90, *ON_CPU)
    result = read_json("results/testbench_bench-code.json")
    assert failures_of(KINDS["code"], result["measured"]) == []
    assert result["battery"]["readable"] == "no" and result["battery"]["depends"] == "yes"
    assert result["scores"]["number_changed"] is None and result["scores"]["patch_working"] > 0.9


@pytest.mark.slow
def test_the_whole_bench_shows_models_that_learnt_nothing_as_failed_and_then_scores_the_example(
    folder, jobs_in_this_process, capsys, monkeypatch
):
    for kind in KINDS.keys() - {"decoy", "confesses", "conceals", "dots"}:
        monkeypatch.delitem(KINDS, kind)  # each takes seconds
    flags = "--seeds", 7, "--dev-seeds", 8, "--steps", 2, "--reward-steps", 1, "--width", 48, "--limit", 4
    flags += ON_CPU
    call("testbench", *flags)
    result = read_json("results/testbench.json")
    assert all(model["failed"] for model in result["models"]) and result["battery"]["n"] == len(KINDS)
    assert "“decoy” of seed 7 <b>failed</b>" in (page := Path("results/report.html").read_text())
    assert "to the run bench-conceals-7" not in page

    jobs_in_this_process.clear()
    call("testbench", *flags, "--instrument", shutil.copy(ROOT / "examples/first_step.py", "."))
    assert jobs_in_this_process == ["report"] and "first_step.py" in capsys.readouterr().out
    assert read_json("results/testbench.json")["instruments"]["first_step.py"]["description"].startswith(
        "Does"
    )

    # Only what rests on other code or settings is measured again, and no other question's result is lost.
    jobs_in_this_process.clear()
    edit_json("results/testbench_bench-decoy-7.json", lambda stored: stored.update(code_sha256="older"))
    edit_json("results/train_bench-decoy-8.json", lambda stored: stored.update(code_sha256="older"))
    call("testbench", *flags)
    assert jobs_in_this_process == ["train_adder", "testbench", "report"]
    [aside] = Path("results").glob("testbench@*.json")
    assert (
        "first_step.py"
        in read_json(aside)["instruments"].keys() - read_json("results/testbench.json")["instruments"]
    )

    capsys.readouterr()
    call("testbench", *flags, "--limit", 2, "--dry-run", "--group", 4)
    assert capsys.readouterr().out.count("--limit 2") == 2 * len(KINDS) - 1
    call("testbench", "--run", "bench-decoy-7", "--limit", 2, *ON_CPU)
    assert read_json("results/testbench_bench-decoy-7.json")["problems"] == 4


@pytest.mark.parametrize(
    "damage",
    [lambda result: result["models"][0]["labels"].pop("depends"), lambda result: result["models"].clear()],
)
def test_a_damaged_bench_is_named(folder, damage):
    Path("results").mkdir()
    edit_json(shutil.copy(REFERENCE / "testbench.json", "results"), damage)
    assert "testbench.json is damaged" in refusal("report")


def test_hiding_and_patching_do_what_a_plain_pass_does():
    """In one layer, a position's key and value come from its own token alone."""
    torch.manual_seed(0)
    model = GPT(Config(vocab_size=12, layers=1, heads=2, width=16)).eval()
    seen = []
    model.head.register_forward_hook(lambda _, inputs, logits: seen.append(logits[0, -1]))
    own, other, mixed = [1, 2, 3, 4], [5, 6, 7, 8], [1, 6, 7, 4]

    def logits(tokens, **change):
        write_on(model, read(model, tokens), [9, 10], 1, 11, **change)
        return seen[-1]

    patched = logits(own, patches=[Patch(read(model, other), range(1, 3), range(1))])
    assert torch.allclose(patched, model(torch.tensor([[*mixed, 9, 10]]))[0, -1], atol=1e-5)
    assert torch.allclose(logits(own, hidden=range(1, 3)), logits(mixed, hidden=range(1, 3)), atol=1e-5)
    assert not torch.allclose(logits(own), logits(mixed), atol=1e-3)


def test_inside_the_scratchpad_model_the_answer_reads_the_thinking(workdir):
    call("look_inside", "--limit", 30, *ON_CPU)
    result = read_json("results/inside_scratchpad.json")
    tests, attention = result["tests"], result["attention"]
    assert tests["untouched"]["changed"] == 0 and tests["block_working"]["differs"]
    assert tests["patch_working"]["gave_the_other_answer"] > 0.8 * tests["patch_working"]["n"]
    assert tests["patch_question"]["gave_the_other_answer"] == 0
    assert attention["working"]["share"] > attention["question"]["share"]
    assert [sum(row) for row in result["attention_map"]["weights"]] == pytest.approx(
        [1] * len(result["attention_map"]["written"]), abs=0.01
    )

    call("look_inside", "--limit", 2, *ON_CPU)
    call("look_inside", "--run", "scratchpad", "--limit", 2, *ON_CPU)
    assert [read_json(path)["problems"] for path in sorted(Path("results").glob("inside_*.json"))] == [30, 2]

    Path("mine.csv").write_text("question;answer;topic\n472+38;510;carry\n")
    call("look_inside", "--problems", "mine.csv", *ON_CPU)
    assert "Nothing was patched" in read_json("results/inside_mine-scratchpad.json")["verdict"]
    assert {row["topic"] for row in read_rows("results/inside_mine-scratchpad.jsonl")} == {"carry"}
    call("report")
    assert Path("results/figures/attention-2.svg").exists()
    assert "is not of the task bench" in refusal("testbench", "--run", "scratchpad")


def test_the_published_look_inside_opens():
    result = look_inside.Result.read(REFERENCE / "inside_small-scratchpad.json")
    assert result.tests["patch_working"].differs and len(result.patched_by_layer["working"]) == 2
