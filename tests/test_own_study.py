"""A task file trains for as long as it needs, its other variants get as much, and sweeps draw curves."""

import shlex
import signal
from dataclasses import replace
from pathlib import Path

from reasoning import sweep, train_adder
from reasoning.sweep import interval_of

import pytest
import torch
from helpers import (
    ON_CPU,
    ROOT,
    call,
    edit_header,
    harmless_refusal,
    read_json,
    read_rows,
    refusal,
    same_weights,
)

TINY = ("--width", 48, "--layers", 1, *ON_CPU)
TASK = """import beside
draws = 400
size, unused = 3, 0
LETTERS = beside.LETTERS[: 2 * size]

def draw(rng):
    word = "".join(rng.choices(LETTERS, k=size))
    return {"question": word, "steps": [*word], "answer": word[::-1]}
"""


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("beside.py").write_text("LETTERS = 'abcdefghij'")
    Path("turn.py").write_text(TASK)
    return tmp_path


@pytest.fixture
def hurried(monkeypatch):
    """The same rules, at a twentieth of the steps. Each check gets the next of the findings in this list."""
    findings, real = [], train_adder.decide_the_end
    monkeypatch.setattr(train_adder, "CHECK_EVERY", 5)
    monkeypatch.setattr(train_adder, "PATIENCE", 15)
    monkeypatch.setitem(train_adder.RECIPES, "general", replace(train_adder.GENERAL, steps=50, most_steps=50))
    monkeypatch.setattr(
        train_adder, "decide_the_end", lambda run, done, problems, **_: real(run, done, 256, *findings.pop(0))
    )
    return findings


def trained(*flags, run="turn"):
    call("train_adder", "--task", "turn.py", "--run", run, *flags)
    return read_json(f"results/train_{run}.json")


def test_with_no_flags_it_says_why_it_ended_and_the_same_command_then_has_nothing_to_do(hurried, capsys):
    hurried.append((0, 1))
    result = trained(*ON_CPU)
    assert (result["plan"]["layers"], result["plan"]["width"]) == (3, 96)
    assert "ended after 8 steps: it had mastered" in capsys.readouterr().out
    trained(*ON_CPU)
    assert "is up to date" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("findings", "ended", "steps"),
    [
        ([(1, 0), (0.1, 0.98)], "mastered", 15),  # seven tenths of the steps are level
        ([(1, 0), (0.5, 0), (0.49, 0.01), (0.6, 0.04), (0.48, 0)], "stalled", 36),
        ([(1, 0), (2, 0.1), (3, 0.2), (4, 0.3), (5, 0.4), (6, 0.5), (7, 0.6)], "cap", 50),
    ],
)
def test_an_open_ended_run_is_the_one_that_its_length_would_have_given(hurried, findings, ended, steps):
    hurried += findings
    result = trained(*TINY)
    assert (result["ended"], result["steps"], hurried) == (ended, steps, [])
    assert "ended" not in trained(*TINY, "--steps", steps, run="fixed")
    assert same_weights("checkpoints/turn.safetensors", "checkpoints/fixed.safetensors")
    assert "other settings" in refusal("train_adder", "--task", "turn.py", "--run", "fixed", *TINY)


@pytest.mark.parametrize("stop", [7, 12])
def test_it_resumes_before_and_after_it_has_decided(hurried, monkeypatch, stop):
    hurried += [(1, 0), (0.1, 1)] * 2
    trained(*TINY, "--variant", "decoy", run="whole")

    def update(optimiser, recipe, step, real=train_adder.update):
        real(optimiser, recipe, step)
        if step == stop:
            signal.raise_signal(signal.SIGINT)

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(train_adder, "update", update)
        trained(*TINY, "--variant", "decoy")
    assert trained(*TINY, "--variant", "decoy")["ended"] == "mastered"
    assert same_weights("checkpoints/turn.safetensors", "checkpoints/whole.safetensors")


def test_muon_steps_as_far_in_a_weak_direction_as_in_a_strong_one():
    matrix, gradient = torch.zeros(25, 2), torch.eye(25, 2) * torch.tensor([1, 0.02])
    train_adder.muon_step(matrix, gradient, {}, rate=1)
    assert (-matrix.diagonal()).tolist() == pytest.approx([1, 1], abs=0.35) and not matrix[2:].any()


def test_a_run_of_the_earlier_defaults_is_kept(capsys):
    trained("--recipe", "waves", "--layers", 6, "--width", 48, "--steps", 1, *ON_CPU)
    edit_header("checkpoints/turn.safetensors", code="earlier", flags={"steps": 1})
    assert trained("--width", 48, "--steps", 1, *ON_CPU)["plan"]["layers"] == 6
    assert "is kept" in capsys.readouterr().out
    follower = trained("--variant", "direct", "--steps-of", "turn", *ON_CPU, run="direct")
    assert [follower["settings"][name] for name in ("recipe", "layers", "width")] == ["waves", 6, 48]


def test_each_seeds_variants_train_as_long_as_its_scratchpad_and_are_compared(hurried, jobs_in_this_process):
    hurried += [(0.1, 1), (1, 0), (0.1, 1)]
    call("experiment", "turn.py", *TINY, "--variants", "direct", "scratchpad", "--seeds", 1, 2)
    runs = {run: read_json(f"results/train_turn-{run}.json") for run in ("1", "direct-1", "2", "direct-2")}
    assert [each["steps"] for each in runs.values()] == [8, 8, 15, 15]
    assert runs["direct-2"]["tokens"] == pytest.approx(runs["2"]["tokens"], rel=0.05)
    assert len(read_json("results/compare.json")["pairs"]) == 2
    call("compare", "turn-1", "turn-2", "--against", "turn-direct-1", "turn-direct-2")
    page = Path("results/report.html").read_text()
    assert "--steps-of turn-2" in page and "trained unlike" not in page


def test_a_sweep_varies_a_value_of_the_file_and_a_flag(jobs_in_this_process, visit, here):
    flags = ("turn.py", "--vary", "size=3,4", "--vary", "examples=30,9", "--steps", 1, *TINY)
    call("sweep", *flags, "--variants", "direct")
    rows, result = (
        read_rows("results/sweep_turn-size-examples.jsonl"),
        read_json("results/sweep_turn-size-examples.json"),
    )
    assert [(row["size"], row["examples"]) for row in rows] == [(3, 9), (3, 30), (4, 9), (4, 30)]
    for row in rows:
        scored = read_rows(f"{result['folder']}/results/eval_{row['run']}.jsonl")
        assert {len(each["problem"]) for each in scored} == {row["size"]} and len(scored) == row["n"]
        assert max("".join(each["problem"] for each in scored)) == {3: "f", 4: "h"}[row["size"]]
    page = visit(here / "results/report.html")
    page.get_by_role("link", name="How does accuracy on turn depend on size and examples?").first.click()
    assert page.locator("#sweep-1 tbody tr").count() == 4 and "direct" in page.inner_text("#sweep-1 .answer")
    assert Path("results/figures/sweep-turn-size-examples.svg").exists()


def test_a_sweep_prints_its_commands_with_each_follower_after_its_scratchpad(capsys):
    call("sweep", "turn.py", "--vary", "depth=1,2", "--seeds", 1, 2, "--dry-run")
    lines = [shlex.split(line) for line in capsys.readouterr().out.splitlines() if "train_adder" in line]
    runs = [line[line.index("--run") + 1] for line in lines]
    assert len({*runs}) == 8 and [line[-1] for line in lines[4:]] == runs[:4]


@pytest.mark.parametrize(
    ("vary", "cause"),
    [("hops=1,2", "there are examples"), ("width=50", "multiple of 48"), ("size", "no values")],
)
def test_a_sweep_refuses_what_it_cannot_vary(vary, cause, capsys):
    with pytest.raises(SystemExit):
        call("sweep", "turn.py", "--vary", vary)
    assert cause in capsys.readouterr().err


def test_a_sweep_reads_a_value_as_the_file_would():
    Path("turn.py").write_text(f"{TASK}\nbackwards = True\nsign = 'x'")
    settings = sweep.Settings(task="turn.py", vary=["size=3"])
    assert sweep.read_axis("backwards=true,False,none", settings).values == [True, False, None]
    assert sweep.read_axis("sign=1,+", settings).values == ["1", "+"]


def test_a_sweep_keeps_a_file_of_the_users(here):
    Path("sweeps/turn-size").mkdir(parents=True)
    Path("sweeps/turn-size/turn-size-3.py").write_text("mine")
    assert "would be replaced" in harmless_refusal(here, "sweep", "turn.py", "--vary", "size=3")


def test_a_sweeps_interval_allows_for_both_the_problems_and_the_seeds():
    assert interval_of([0.5] * 3, 100) == pytest.approx((0.4038, 0.5962), abs=1e-4)  # Wilson's
    assert interval_of([0.4, 0.5, 0.6], 100) == pytest.approx((0.2516, 0.7484), abs=1e-4)  # t is 4.303


@pytest.mark.slow
def test_a_single_look_up_in_a_table_is_learnt():
    Path("turn.py").write_text((ROOT / "benchmarks/tasks/table.py").read_text() + "draws = 5000")
    assert trained("--layers", 2, "--steps", 200, *ON_CPU)["validation_answers"] > 0.95  # chance is a sixth


def test_a_task_file_trains_in_float32_on_a_cpu_unless_told_otherwise(monkeypatch):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: True)
    shape = ("--width", 48, "--layers", 1, "--steps", 2, "--device", "cpu")
    assert trained(*shape)["precision"] == "float32"
    assert trained(*shape, "--precision", "bfloat16", run="rounded")["precision"] == "bfloat16"
