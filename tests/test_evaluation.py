from dataclasses import replace
from pathlib import Path

from reasoning import eval_adder, faithfulness, train_adder, train_rl, train_text
from reasoning.core.checkpoints import load_checkpoint, save_checkpoint
from reasoning.core.initial_weights import new_model
from reasoning.core.plans import Start
from reasoning.core.stats import wilson
from reasoning.served.local import LocalModel

import pytest
from helpers import BRIEF, REFERENCE, ROOT, call, edit_json, read_json, read_rows
from scipy.stats import binomtest
from scripted import honest


@pytest.fixture
def script(monkeypatch):
    """Has a checkpoint write by a rule. It returns the list of texts that are asked."""

    def write_by(rule):
        asked = []
        monkeypatch.setattr(LocalModel, "would_write", lambda self, texts, *_: [False] * len(texts))
        monkeypatch.setattr(
            LocalModel, "continue_texts", lambda self, texts, _: asked.extend(texts) or [*map(rule, texts)]
        )
        return asked

    return write_by


@pytest.mark.parametrize(("hits", "n"), [(0, 10), (7, 10), (1998, 2000), (2000, 2000)])
def test_the_interval_is_scipys(hits, n):
    assert wilson(hits, n) == pytest.approx(binomtest(hits, n).proportion_ci(method="wilson"), abs=1e-6)


def test_only_an_exact_answer_is_right_and_misses_are_grouped(workdir, script):
    written = {
        "<q>1+2</q>": "<think>1+2+0=03</think><a>3</a>",
        "<q>1+3</q>": "<think>1+3+0=05</think><a>4</a>",  # the answer is right, the thinking is not
        "<q>2+2</q>": "<think>2+2+0=04</think><a>004</a>",
        "<q>95+5</q>": "<a>200</a>",
        "<q>15+5</q>": "<a>120</a>",
        "<q>9+9</q>": "<a>18",
        "<q>9+8</q>": "<a>1|7</a>",
    }
    script(written.get)
    Path("mine.txt").write_text("\n".join(text[3:-4] for text in written))
    call("eval_adder", "--problems", "mine.txt", "--out", "mine.json")
    found = read_json("mine.json")

    def counts(groups):
        return {key: (group["correct"], group["n"]) for key, group in groups.items()}

    assert (found["correct"], found["n"], found["working"]["correct"]) == (2, 7, 2)
    assert counts(found["by_carries"]) == {"0": (2, 3), "1": (0, 3), "2": (0, 1)}
    assert counts(found["by_digits"]) == {"1": (2, 5), "2": (0, 2)}
    kinds = {kind: group["n"] for kind, group in found["misses"].items()}
    assert kinds == {"+100": 2, "leading zeros": 1, "no answer": 1, "not a number": 1}


def test_a_trained_model_adds_and_its_rows_bear_the_count_out(workdir):
    call("eval_adder")
    result = read_json("results/eval_scratchpad.json")
    rows = [row for row in read_rows("results/eval_scratchpad.jsonl") if row["set"] == "test"]
    right = [row["response"].endswith(f"<a>{sum(map(int, row['problem'].split('+')))}</a>") for row in rows]
    assert (result["correct"], result["n"]) == (sum(right), 200) and result["correct"] >= 190
    assert result["digit_sets"]["3"]["correct"] > 15 > result["digit_sets"]["6"]["correct"]


def test_an_untrained_model_does_not_add(untrained):
    call("train_adder", *BRIEF, "--variant", "direct")
    call("eval_adder", "--variant", "direct")
    result = read_json("results/eval_direct.json")
    assert result["correct"] < 10 and result["working"] is None


@pytest.mark.parametrize("typed", [["472+38"], ["472", "+", "38"]])
def test_one_sum_is_shown_with_its_thinking(workdir, typed, capsys):
    call("eval_adder", *typed)
    printed = capsys.readouterr().out
    assert "2+8+0=10|7+3+1=11|4+0+1=05" in printed and "510 (right)" in printed


def test_a_users_sums_are_scored_and_those_trained_on_are_counted(workdir):
    trained_on, held_out = ((workdir / f"data/{name}.txt").read_text().split() for name in ("train", "test"))
    (workdir / "mine.txt").write_text("\n".join(trained_on[:3] + held_out[:4]))
    call("eval_adder", "--problems", "mine.txt", "--out", "mine.json")
    result = read_json("mine.json")
    assert (result["n"], result["in_training_set"]) == (7, 3) and result["correct"] >= 6


def test_the_rows_of_a_users_sums_keep_its_other_columns(workdir):
    (workdir / "mine.csv").write_text("Pupil;a;b;correct\nAda;472;38;yes\n")
    call("eval_adder", "--problems", "mine.csv", "--out", "mine.json")
    [row] = read_rows("mine.jsonl")
    assert [row[key] for key in ("run", "seed", "Pupil", "correct", "your_correct")] == [
        "scratchpad",
        1337,
        "Ada",
        True,
        "yes",
    ]


def test_all_tries_every_sum_below_the_limit(workdir):
    call("eval_adder", "--all", "--below", 15)
    result = read_json("results/every_sum_scratchpad.json")
    assert result["n"] == result["seen"]["n"] + result["unseen"]["n"] == 225
    assert len(read_rows("results/every_sum_scratchpad.jsonl")) == 225 - result["correct"] < 100


def test_a_sweep_resumes_without_asking_twice_and_parts_seen_from_unseen(workdir, script):
    held_out = next(
        line for line in Path("data/test.txt").read_text().split() if max(map(int, line.split("+"))) < 25
    )
    asked = script(lambda text: "<a>1</a>" if text in ("<q>3+4</q>", f"<q>{held_out}</q>") else honest(text))
    call("eval_adder", "--all", "--below", 25, "--stop-after", 40)
    assert not read_json("results/every_sum_scratchpad.json")["complete"]
    call("eval_adder", "--all", "--below", 25)
    assert sorted(asked) == sorted(f"<q>{a}+{b}</q>" for a in range(25) for b in range(25))
    found = read_json("results/every_sum_scratchpad.json")
    assert (found["correct"], found["n"], found["complete"]) == (623, 625, True)
    assert (found["seen"]["misses"], found["unseen"]["misses"]) == (
        ["3+4 <a>1</a>"],
        [f"{held_out} <a>1</a>"],
    )

    for made_by in ("checkpoint", "code"):
        edit_json(
            "results/every_sum_scratchpad.below_25.progress",
            lambda stored, key=made_by: stored.update({key: "other"}),
        )
        asked.clear()
        call("eval_adder", "--all", "--below", 25, "--stop-after", 40)
        assert len(asked) == 50 == read_json("results/every_sum_scratchpad@first-50.json")["n"]
        assert read_json("results/every_sum_scratchpad.json") == found


def add_late_layers(bias):
    """Two more, of which the recipe would train the last only at the end. That one adds `bias` to each 7."""
    stored = load_checkpoint(path := Path("checkpoints/scratchpad.safetensors"))
    deeper = new_model(replace(stored.model.config, layers=4), Start(outputs=0.0), seed=0)
    deeper.load_state_dict(stored.model.state_dict(), strict=False)
    deeper.blocks[3].feed_out.bias.data = bias * deeper.head.weight.data[stored.tokenizer.tokens.index("7")]
    save_checkpoint(path, replace(stored, model=deeper, plan=stored.plan | {"layers": 4}))


@pytest.mark.parametrize("bias", [0, 100])
def test_a_screened_sweep_finds_what_the_whole_model_does(workdir, monkeypatch, bias):
    add_late_layers(bias)
    asked, attempt, found = [], eval_adder.attempt, {}
    monkeypatch.setattr(eval_adder, "attempt", lambda *given: asked.extend(given[1]) or attempt(*given))
    for precision in ("auto", "float32"):
        asked.clear()
        call("eval_adder", "--all", "--below", 12, "--precision", precision)
        found[precision] = read_json("results/every_sum_scratchpad.json") | {"read whole": len(asked)}
    screened, whole = found.values()
    assert [screened[key] == whole[key] for key in ("correct", "seen", "unseen")] == [True] * 3
    assert whole["read whole"] == 144 and "screen_lead" not in whole
    if bias:
        assert whole["correct"] < 100 and screened["screen_lead"] > 10
    else:
        assert screened["screen_lead"] == 2  # the least, at which this narrow model doubts many a sum
        assert 144 - whole["correct"] <= screened["read whole"] < 144


def test_the_scores_on_a_file_are_set_aside_when_the_file_holds_other_problems(workdir):
    for sums in ("1+2\n3+4", "1+2\n3+4", "5+6"):
        Path("quiz.txt").write_text(sums)
        call("eval_adder", "--problems", "quiz.txt")
    assert sorted(read_json(path)["n"] for path in Path("results").glob("eval_*.json")) == [1, 2]


@pytest.mark.parametrize(
    ("pattern", "kind"),
    [
        ("eval_*.json", eval_adder.Result),
        ("every_sum_*.json", eval_adder.SweepResult),
        ("faithfulness_*.json", faithfulness.Result),
        ("text_*.json", train_text.Result),
        ("train_*.json", train_adder.Result),
    ],
)
def test_each_stored_result_opens_as_its_record(pattern, kind):
    paths = [*REFERENCE.rglob(pattern), *(ROOT / "tests/released").rglob(pattern)]
    runs = [(train_rl.Result if "before" in read_json(path) else kind).read(path).run for path in paths]
    assert runs and runs == [read_json(path)["run"] for path in paths]
