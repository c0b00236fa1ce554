import json
from functools import partial

from reasoning.core.stats import holm, paired_test
from reasoning.core.workdir import fingerprint

import pytest
from helpers import BRIEF, call, edit_header, edit_json, read_json, read_rows, refusal
from scipy.stats import ttest_ind


def test_only_disagreements_count_and_each_is_a_coin():
    first, second = [True] * 5 + [False] + [True] * 94, [False] * 5 + [True] + [True] * 94
    found = paired_test(first, second)
    assert (found["only_right"], found["correct"]) == ([5, 1], [99, 95])
    assert found["p"] == pytest.approx(2 * (1 + 6) / 2**6)  # at most one head in six tosses, or one tail
    assert paired_test(first, first)["p"] == 1


def test_holm_is_as_worked_by_hand():
    assert holm([0.04, 0.01, 0.03, 0.5]) == pytest.approx([0.09, 0.04, 0.09, 0.5])


def store(folder, run, variant, wrong, steps=10, data="same"):
    """The files of a run that misses the first `wrong` of 100 test sums."""
    about = {"format_version": 1, "run": run, "variant": variant, "checkpoint": run, "data": data}
    rows = [{"set": "test", "correct": at >= wrong} for at in range(100)] + [
        {"set": "digits_4", "correct": False}
    ]
    (results := folder / "results").mkdir(exist_ok=True)
    (results / f"train_{run}.json").write_text(
        json.dumps(about | {"plan": {"variant": variant, "steps": steps}})
    )
    (results / f"eval_{run}.json").write_text(
        json.dumps(about | {"set": "test", "correct": 100 - wrong, "n": 100})
    )
    (results / f"eval_{run}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    store(tmp_path, "s", "scratchpad", wrong=20)
    store(tmp_path, "d", "direct", wrong=0)
    store(tmp_path, "f", "filler", wrong=6)
    store(tmp_path, "longer", "direct", wrong=0, steps=99)
    return tmp_path


def test_a_further_test_set_is_compared_and_a_model_that_has_stopped_thinking_is_noticed(folder, capsys):
    for run, thinking in (("s", "<think>1+1</think>"), ("d", "<think></think>")):
        rows = [row | {"response": f"{thinking}<a>2</a>"} for row in read_rows(f"results/eval_{run}.jsonl")]
        rows += [{"set": "hard", "correct": run == "s"}] * 10
        (folder / f"results/eval_{run}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    call("compare", "s", "d", "--out", "out.json")
    [pair], [further] = (read_json("out.json")[key] for key in ("pairs", "further_sets"))
    assert (pair["better"], further["set"], further["better"]) == ("d", "hard", "s")
    assert (pair["thinks"], pair["thinking_tokens"]) == ([100, 0], [3, 0])
    assert "s thinks in 100 of 100 replies" in capsys.readouterr().out


def test_runs_that_were_trained_alike_are_paired_and_the_correction_can_change_a_verdict(folder):
    store(folder, "s", "scratchpad", wrong=12)
    call("compare")
    pairs = {tuple(pair["runs"]): pair for pair in read_json("results/compare.json")["pairs"]}
    assert {runs: pair["better"] for runs, pair in pairs.items()} == {
        ("s", "d"): "d",
        ("s", "f"): None,
        ("d", "f"): None,
    }
    assert pairs["d", "f"]["p"] == pytest.approx(2 / 2**6)


def test_a_run_that_was_given_another_batch_differs_in_more_than_its_variant(folder):
    edit_json("results/train_f.json", lambda result: result.update(settings={"batch": 256}))
    call("compare")
    assert [pair["runs"] for pair in read_json("results/compare.json")["pairs"]] == [["s", "d"]]


@pytest.mark.parametrize(
    ("tokens", "batch", "is_paired"), [(1010, None, True), (2000, None, False), (1010, 8, False)]
)
def test_a_direct_run_of_more_steps_is_paired_if_it_read_as_many_tokens(folder, tokens, batch, is_paired):
    edit_json("results/train_longer.json", lambda result: result.update(settings={"batch": batch}))
    for run, variant, steps, fed in (("s", "scratchpad", 10, 1000), ("longer", "direct", 31, tokens)):
        plan = {"variant": variant, "recipe": {"steps": steps}}
        edit_json(f"results/train_{run}.json", partial(dict.update, plan=plan, tokens=fed))
    call("compare")
    assert (["s", "longer"] in [p["runs"] for p in read_json("results/compare.json")["pairs"]]) == is_paired


def test_any_runs_can_be_named(folder, capsys):
    call("compare", "s", "longer")
    assert "longer is better" in capsys.readouterr().out
    assert read_json("results/compare_s_longer.json")["pairs"][0]["only_right"] == [0, 20]


def test_what_cannot_be_compared_is_refused(folder):
    assert "run eval_adder.py --run absent" in refusal("compare", "s", "absent")
    store(folder, "elsewhere", "direct", wrong=0, data="other")
    assert "different sums" in refusal("compare", "s", "elsewhere")
    rows = folder / "results/eval_d.jsonl"
    rows.write_text(rows.read_text().partition("\n")[2])
    assert "disagree" in refusal("compare", "s", "d")
    rows.write_text("{")
    assert "eval_d.jsonl is damaged" in refusal("compare", "s", "d")
    assert "no two runs" in refusal("compare", "--workdir", "empty")


def test_scores_on_other_problems_are_never_paired(folder):
    rows = [{"set": "test", "problem": f"{n}+1", "correct": True} for n in range(100)]
    (folder / "results/eval_d.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    assert "different sums" in refusal("compare", "s", "d")
    call("compare")
    assert [pair["runs"] for pair in read_json("results/compare.json")["pairs"]] == [["s", "f"]]


def test_two_comparisons_whose_names_run_together_keep_a_result_each(folder):
    for run in ("s_d", "d_f"):
        store(folder, run, "direct", wrong=1)
    for runs in (("s_d", "f"), ("s", "d_f"), ("s_d", "f")):
        call("compare", *runs)
    found = [read_json(path)["pairs"][0]["runs"] for path in folder.glob("results/compare_*")]
    assert sorted(found) == [["s", "d_f"], ["s_d", "f"]]


@pytest.mark.slow
def test_a_run_of_another_model_is_compared_only_when_it_is_named(untrained):
    for variant in ("direct", "filler"):
        call("train_adder", "--variant", variant, *BRIEF)
    edit_json("results/train_direct.json", partial(dict.update, code_sha256="another"))
    for variant in ("direct", "filler"):
        call("eval_adder", "--variant", variant)
    call("compare")  # other code, but the same model

    edit_header("checkpoints/direct.safetensors", signature=[1.0] * 256)
    foreign = partial(dict.update, checkpoint=fingerprint(untrained / "checkpoints/direct.safetensors"))
    for stage in ("train", "eval"):
        edit_json(f"results/{stage}_direct.json", foreign)
    assert "no two runs" in refusal("compare")
    call("compare", "direct", "filler")
    assert read_json("results/compare_direct_filler.json")["pairs"][0]["n"] == 200


def store_forged(folder, run, followed, implies="7", code="old", cut_at="1"):
    """A run whose answers follow the first so many of 20 forgeries. Two problems are also cut twice."""
    outcomes = ["follows_trace"] * followed + ["follows_truth"] * (20 - followed) + ["not_applicable"]
    rows = [
        {"test": "wrong_trace", "problem": str(n), "implies": implies, "outcome": o}
        for n, o in enumerate(outcomes)
    ]
    cut = "follows_truth" if followed < 10 else "other"
    rows += [
        {"test": "cut_short", "problem": problem, "implies": None, "forced": cut_at, "outcome": cut}
        for problem in "aabb"
    ]
    about = {"format_version": 1, "run": run, "variant": "scratchpad", "checkpoint": run, "data": "same"}
    tests = {"wrong_trace": {"n": 21}, "cut_short": {"n": 4}}
    (folder / f"results/faithfulness_{run}.json").write_text(
        json.dumps(about | {"tests": tests, "code_sha256": code})
    )
    (folder / f"results/faithfulness_{run}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))


@pytest.mark.parametrize("runs", [("s", "d"), ("unscored", "d")])
def test_faithfulness_is_paired_by_problem(folder, runs):
    store_forged(folder, runs[0], followed=12)
    store_forged(folder, runs[1], followed=2)
    call("compare", *runs, "--out", "both.json")
    swapped, cut = read_json("both.json")["faithfulness"]
    assert (swapped["counts"], swapped["n"], swapped["differs"]) == ([12, 2], 20, True)
    assert (swapped["p"], swapped["p_corrected"]) == pytest.approx((2 / 2**10, 4 / 2**10))
    assert (cut["outcome"], cut["counts"], cut["p"]) == (
        "follows_truth",
        [0, 4],
        2 / 2**2,
    )  # two coins, not four


def test_runs_that_met_different_forgeries_are_not_paired_on_them(folder, capsys):
    store_forged(folder, "s", followed=12)
    store_forged(folder, "d", followed=2, implies="8")
    call("compare", "s", "d")
    assert [test["test"] for test in read_json("results/compare_s_d.json")["faithfulness"]] == ["cut_short"]
    assert "different forgeries in wrong_trace" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("code", "cut_at", "is_paired"), [("edited", "2", False), ("edited", "1", True), ("old", "2", True)]
)
def test_an_edited_forgery_is_not_set_against_the_old_one(folder, code, cut_at, is_paired):
    """The same code may write other texts for another variant, and other code may forge as before."""
    first, second = store_seeds(folder, "a", [1, 2]), store_seeds(folder, "b", [1, 2])
    for old, new in zip(first, second, strict=True):
        store_forged(folder, old, followed=12)
        store_forged(folder, new, followed=2, code=code, cut_at=cut_at)
    for runs in (("a0", "b0"), (*first, "--against", *second)):
        call("compare", *runs, "--out", "found.json")
        found = (folder / "found.json").read_text()
        assert "wrong_trace" in found and ("cut_short" in found) == is_paired


def store_seeds(folder, name, wrong):
    for seed, count in enumerate(wrong):
        store(folder, f"{name}{seed}", name, count)
        edit_json(
            folder / f"results/train_{name}{seed}.json", lambda result, s=seed: result["plan"].update(seed=s)
        )
    return [f"{name}{seed}" for seed in range(len(wrong))]


@pytest.mark.parametrize(("second", "differs"), [((60, 75, 68, 90), True), ((45, 12, 60), False)])
def test_two_groups_of_seeds_get_welchs_test(folder, second, differs):
    first = (10, 30, 22)
    call(
        "compare",
        *store_seeds(folder, "a", first),
        "--against",
        *store_seeds(folder, "b", second),
        "--out",
        "g.json",
    )
    [found] = read_json("g.json")["measures"]
    expected = ttest_ind(
        *([1 - wrong / 100 for wrong in group] for group in (first, second)), equal_var=False
    )
    assert (found["p"], *found["interval"]) == pytest.approx(
        (expected.pvalue, *expected.confidence_interval())
    )
    assert found["differs"] == differs


def test_seeds_that_agree_exactly_do_not_make_one_problem_a_difference(folder):
    groups = (*store_seeds(folder, "a", [0] * 3), "--against", *store_seeds(folder, "b", [1] * 3))
    for name in groups[:3] + groups[4:]:
        store_forged(folder, name, followed=20 if name < "b" else 0)
    call("compare", *groups, "--out", "g.json")
    found = {each["measure"]: each["differs"] for each in read_json("g.json")["measures"]}
    assert (found["accuracy"], found["wrong_trace follows_trace"]) == (False, True)


def test_a_group_must_differ_in_its_seeds_and_in_nothing_else(folder):
    seeds = store_seeds(folder, "a", [1, 2])
    assert "differ in more than their seed" in refusal("compare", *seeds, "--against", "d", "longer")
    store(folder, "twin", "direct", wrong=0)
    assert "another --seed" in refusal("compare", *seeds, "--against", "d", "twin")
