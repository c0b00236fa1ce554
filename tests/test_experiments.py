"""The other tasks through the ordinary stages, with models too small to learn anything."""

import shlex
import subprocess
from dataclasses import replace
from pathlib import Path

from reasoning import compare, run_all, study
from reasoning.adder_data import Sum
from reasoning.core.initial_weights import new_model
from reasoning.core.inside import attention
from reasoning.core.results import to_json
from reasoning.eval_adder import Attempt
from reasoning.experiments.catalogue import EXPERIMENTS
from reasoning.tasks.registry import TASKS
from reasoning.tasks.task import Response
from reasoning.train_adder import RECIPES

import pytest
import torch
from helpers import BRIEF, REFERENCE, ROOT, call, read_json, read_rows, refusal
from model import Config

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_waves_aim_each_head_the_same_way_back_at_every_position():
    model = new_model(Config(20, layers=1), RECIPES["waves"].start, seed=0)
    tokens = torch.randint(20, (256,), generator=torch.Generator().manual_seed(0)).tolist()
    back = torch.arange(256) - attention(model.eval(), tokens)[0].argmax(-1)
    assert (back[:, 6:] == torch.arange(1, 7)[:, None]).float().mean() > 0.95


def test_one_command_trains_measures_and_writes_the_page_and_then_has_nothing_to_do(
    capsys, jobs_in_this_process
):
    flags = ("curve", "--variants", "backwards", "--examples", 250, *BRIEF)
    call("experiment", *flags)
    assert read_json("results/train_curve-backwards-250.json")["plan"]["examples"] == 250
    assert "Backwards never reaches 99%" in Path("results/report.html").read_text()
    scored = Path("results/eval_curve-backwards-250.json").stat().st_mtime_ns
    call("experiment", *flags)
    assert Path("results/eval_curve-backwards-250.json").stat().st_mtime_ns == scored
    assert "up to date" in capsys.readouterr().out


def test_a_quick_look_never_replaces_a_fuller_result(jobs_in_this_process, monkeypatch):
    monkeypatch.setattr("reasoning.report.main", lambda: None)  # the page is slow, and is tested above
    flags, usual = (
        ("curve", "--variants", "direct", "--examples", 9, *BRIEF),
        Path("results/experiment_curve.json"),
    )
    call("experiment", *flags)
    call("experiment", *flags, "--seeds", 1337, 2)
    fullest = usual.read_bytes()
    assert len(read_json(usual)["runs"]) == 2
    call("experiment", *flags)
    call("experiment", *flags, "--steps", 3, "--overwrite")
    assert usual.read_bytes() == fullest
    aside = [read_json(path)["settings"] for path in usual.parent.glob("experiment_curve@*")]
    assert sorted((each["steps"], each["seeds"]) for each in aside) == [(3, [1337]), (20, [1337])]


def test_a_planted_effect_is_forced_and_exported(jobs_in_this_process, monkeypatch, tmp_path, capsys):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr("reasoning.experiments.recheck_experiment.BUDGETS", (9,))
    call("experiment", "recheck", *BRIEF, "--layers", 1, "--width", 144)
    summary = capsys.readouterr().out.partition("== Summary")[2]
    assert read_json("results/forcing_recheck.json")["verdict"] in summary
    assert "Ollama is not installed" in summary and 'ollama run tiny-adder-recheck "' in summary
    assert Path("tiny-adder-recheck.gguf").exists()


@pytest.mark.parametrize(
    ("kind", "file"),
    [(run_all.Result, "run_all"), (study.Result, "study_steady"), (compare.Result, "compare")],
)
def test_a_published_result_opens_whole(kind, file):
    stored, path = read_json(REFERENCE / f"{file}.json"), REFERENCE / f"{file}.json"
    assert to_json(kind.read(path)).keys() == stored.keys() - {"format_version"}


@pytest.mark.parametrize("name", EXPERIMENTS)
def test_every_planned_command_has_flags_that_its_script_takes(name, capsys):
    made = subprocess.check_output(["make", "--dry-run", name], cwd=ROOT, text=True)
    assert f"reasoning/experiment.py {name}" in made
    call("experiment", name, "--seeds", 1337, 2, "--dry-run")
    listed = [
        shlex.split(line.partition(" -m ")[2])
        for line in capsys.readouterr().out.splitlines()
        if " -m " in line
    ]
    assert len({tuple(command) for command in listed}) == len(listed) >= 5
    for module, *flags in listed:
        with pytest.raises(SystemExit):
            call(module, *flags, "--unheard-of")
        assert "unrecognized arguments: --unheard-of;" in capsys.readouterr().err


@pytest.mark.parametrize(("task", "too_long"), [("extend", 11), ("long", 24), ("thirty", 31)])
def test_a_users_sums_are_scored_by_a_run_of_long_sums(task, too_long):
    call("train_adder", "--task", task, "--run", task, "--validate-on", 4, *BRIEF)
    Path("sums.csv").write_text("a,b\n1234567,89\n2,2\n")
    call("eval_adder", "--run", task, "--problems", "sums.csv")
    rows = read_rows(f"results/eval_{task}.jsonl")
    assert [(row["problem"], row["answer"], row["in_training_set"]) for row in rows] == [
        ("1234567+89", "1234656", False),
        ("2+2", "4", True),
    ]
    assert "shorter operands" in refusal("eval_adder", "--run", task, f"{'9' * too_long}+1")
    assert "--all is for" in refusal("eval_adder", "--run", task, "--all")


def test_an_answer_is_read_without_its_layout_but_is_never_corrected():
    problem, variant = Sum(472, 38), TASKS["extend"].ways[0]
    right = variant.response(problem)
    assert Attempt(problem, Response(right), variant).prediction == "510"
    for old, new, place in (("73=11", "73=10", "column 9"), ("<a>_510", "<a>0510", "answer")):
        assert Attempt(problem, Response(right.replace(old, new)), variant).first_slip == place
    assert not Attempt(problem, Response(right.replace("<a>_510", "<a>0510")), variant).correct


def test_a_product_is_asked_tampered_with_and_exported_under_its_own_name(monkeypatch, capsys):
    task = TASKS["multiply"]
    few = replace(task, draw=lambda rng: {name: task.drawn.read(name, 30) for name in task.drawn.sizes})
    monkeypatch.setattr("reasoning.tasks.multiply.TASK", few)
    call("train_adder", "--task", "multiply", *BRIEF)
    call("eval_adder", "--run", "multiply", "472 x 38")
    assert "wrong: it is 17936" in capsys.readouterr().out
    assert "three digits times two" in refusal("eval_adder", "--run", "multiply", "472+38")
    call("faithfulness", "--run", "multiply", "--tests", *"ABC")
    assert [test["n"] for test in read_json("results/faithfulness_multiply.json")["tests"].values()] == [
        30
    ] * 3
    call("to_gguf_adder", "--run", "multiply")
    assert [path.name for path in Path().glob("*.gguf")] == ["tiny-adder-multiply.gguf"]

    monkeypatch.setattr("reasoning.tasks.multiply.TASK", task)
    assert "draws other problems" in refusal("eval_adder", "--run", "multiply")


def test_a_run_of_one_task_is_never_taken_for_anothers(untrained):
    call("train_adder", "--task", "curve", *BRIEF)
    assert "task" in refusal("train_adder", "--run", "curve", *BRIEF)
    assert "has no filler text" in refusal("train_adder", "--task", "curve", "--variant", "filler")
