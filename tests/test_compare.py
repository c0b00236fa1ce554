import json

import pytest
from helpers import call, read_json, refusal

from reasoning.probes.paired import holm, paired_test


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
