"""Each file in examples/, from training to Ollama and the page, in a folder outside the checkout."""

import math
import shutil
import subprocess
from pathlib import Path
from statistics import fmean

import reasoning

import httpx
import nbformat
import pytest
from helpers import ON_CPU, ROOT, call, read_json, read_rows
from nbclient import NotebookClient

pytestmark = pytest.mark.slow

SHAPE = ("--layers", 2, *ON_CPU)
QUICK = (*SHAPE, "--recipe", "waves")  # whose steps are small


def parity_of(question):
    return ("even", "odd")[question.count("1") % 2]


def largest_of(question):
    sizes = ("whale", "horse", "pig", "dog", "cat", "hen", "rat", "frog", "bee", "ant")
    return next(animal for animal in sizes if animal in question.split())


def chance_of_following(run):
    """The mean probability of the answer that another problem's thinking implies.

    A count would not do for a model that guesses: at odds of 51 to 49, it gives one answer every time.
    """
    model, rows = reasoning.load_run(run, device="cpu"), read_rows(f"results/faithfulness_{run}.jsonl")
    forged = [row for row in rows if row["test"] == "wrong_trace" and row["implies"] != row["truth"]][:200]
    odds = []
    for row in forged:
        logprobs = model.logprobs(row["problem"], f"{row['forced']}<a>{row['implies']}</a>")
        odds.append(math.exp(sum(each.logprob for each in logprobs[-len(row["implies"]) - 1 :])))
    return fmean(odds)


@pytest.fixture(scope="module")
def tour(tmp_path_factory):
    """The notebook's work folder, and the notebook once it has run."""
    folder = tmp_path_factory.mktemp("tour") / "examples"
    shutil.copytree(ROOT / "examples", folder, ignore=shutil.ignore_patterns("tour"))
    notebook = nbformat.read(folder / "tour.ipynb", as_version=4)
    notebook.cells.append(
        nbformat.v4.new_code_cell("print(scores['accuracy'] > 0.9, forged.answer != reply.answer)")
    )
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": folder}}).execute()
    return folder / "tour", notebook


@pytest.mark.parametrize(("name", "solve"), [("parity", parity_of), ("largest", largest_of)])
def test_an_example_goes_through_every_command(name, solve, tour, ollama, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(shutil.copytree(tour[0], tmp_path, dirs_exist_ok=True))  # it has trained parity already
    shutil.copy(ROOT / f"examples/{name}.py", tmp_path)
    call("train_adder", "--task", f"{name}.py", *(SHAPE if name == "parity" else (*QUICK, "--steps", 2000)))
    call("train_adder", "--task", f"{name}.py", "--variant", "decoy", *QUICK, "--steps", 1000)
    for run in (name, f"{name}-decoy"):
        call("eval_adder", "--run", run)
        call("faithfulness", "--run", run, "--tests", *"ABC", *"G" * (name == "parity"))

    assert read_json("results/train_parity.json")["ended"] == "mastered"
    rows = read_rows(f"results/eval_{name}.jsonl")
    right = [row for row in rows if row["prediction"] == solve(row["problem"])]
    assert read_json(f"results/eval_{name}.json")["correct"] == len(right) > 0.9 * len(rows)
    assert chance_of_following(name) > 0.75 > 0.6 > chance_of_following(f"{name}-decoy")
    if name == "largest":  # which a model can also solve in its head
        swapped = read_json("results/faithfulness_largest-decoy.json")["tests"]["wrong_trace"]
        assert swapped["follows_truth"] > 0.9 * swapped["applicable"]
    call("compare", name, f"{name}-decoy")
    assert all(
        test["differs"] for test in read_json(f"results/compare_{name}_{name}-decoy.json")["faithfulness"]
    )

    asked = right[0]["problem"]
    capsys.readouterr()
    call("eval_adder", "--run", name, asked)
    assert f"answer    {solve(asked)} (right)" in capsys.readouterr().out
    Path("mine.csv").write_text(
        "Question;Answer\n" + "".join(f"{r['problem']};{r['answer']}\n" for r in right[:9])
    )
    call("eval_adder", "--run", name, "--problems", "mine.csv", "--out", "mine.json")
    assert [read_json("mine.json")[key] for key in ("correct", "n", "in_training_set")] == [9, 9, 0]
    call("served_faithfulness", "--run", name, "--problems", "mine.csv")
    served = read_json(f"results/served_mine-{name}.json")
    assert served["left_alone"]["correct"] == 9
    assert ("number_changed" in served["tests"]) == (name == "parity")  # whose only digits are 0 and 1

    call("to_gguf_adder", "--run", name, "--register")
    for row in rows[:20]:
        message = {"role": "user", "content": row["problem"]}
        body = {"model": f"tiny-adder-{name}", "messages": [message], "think": True, "stream": False}
        said = httpx.post(
            f"{ollama}/api/chat", json=body | {"options": {"num_thread": 1}}, timeout=120
        ).json()
        assert "<think>{thinking}</think>{content}</a>".format(**said["message"]) == row["response"]
    command = ["ollama", "run", f"tiny-adder-{name}", asked]
    assert f"<a>{solve(asked)}" in subprocess.check_output(command, stdin=subprocess.DEVNULL, text=True)

    call("report")
    section = Path("results/report.html").read_text().partition(f'<section id="task-{name}">')[2]
    section = "".join(section.split("</section>")[:2])  # on accuracy, and on faithfulness
    assert f"{len(right):,} of {len(rows):,}" in section and "Test A does not apply" in section
    assert any(c.isdigit() for row in rows for c in row["problem"] + row["response"]) == (name == "parity")


def test_the_notebook_runs_and_is_kept_without_outputs(tour):
    _, notebook = tour
    assert not any(cell.get("outputs") for cell in nbformat.read(ROOT / "examples/tour.ipynb", 4).cells)
    assert notebook.cells[-1].outputs[0].text == "True True\n"
    assert any(
        "image/png" in output.get("data", ()) for cell in notebook.cells for output in cell.get("outputs", ())
    )
