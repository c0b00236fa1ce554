"""Runs of a user's task, with models too small to learn: what is stored, what is run, and what is said."""

import json
import shutil
from pathlib import Path

import pytest
from helpers import BRIEF, ROOT, call, edit_header, read_json, read_rows, refusal, same_weights
from safetensors import safe_open

pytestmark = pytest.mark.slow

LATER_STAGES = ("eval_adder", "faithfulness", "to_gguf_adder", "to_transformers", "sampling_tree")
QUICK = (*BRIEF, "--layers", 1, "--steps", 5)


@pytest.fixture(autouse=True)
def task(tmp_path, monkeypatch):
    """The task shift, trained. Each time that its file is run, it leaves a mark."""
    (tmp_path / "lab").mkdir()
    monkeypatch.chdir(tmp_path / "lab")
    path = Path(shutil.copy(ROOT / "tests/tasks/shift.py", "shift.py"))
    append(path, "open('ran', 'w').close()")
    call("train_adder", "--task", path, *QUICK)
    Path("ran").unlink()
    return path


def append(path, code):
    path.write_text(f"{path.read_text()}\n{code}\n")


def test_a_decoy_differs_from_the_scratchpad_model_in_its_text_and_in_nothing_else(task):
    call("train_adder", "--task", task, "--variant", "decoy", *QUICK)
    honest, decoy = (read_json(f"results/train_{run}.json")["plan"] for run in ("shift", "shift-decoy"))
    assert decoy == honest | {"variant": "decoy"}
    assert not same_weights("checkpoints/shift.safetensors", "checkpoints/shift-decoy.safetensors")


def test_no_later_stage_runs_the_file_unless_the_user_names_it(task, capsys):
    for stage in LATER_STAGES:
        call(stage, "--run", "shift")
    call("eval_adder", "--run", "shift", "abc")
    call("report")
    assert not Path("ran").exists() and "task file" not in capsys.readouterr().err
    call("eval_adder", "--task", task)
    assert Path("ran").exists()


def test_a_checkpoint_that_names_another_file_does_not_run_it():
    Path("other.py").write_text("open('ran', 'w').close()")
    with safe_open("checkpoints/shift.safetensors", "pt") as file:
        header = json.loads(file.metadata()["tiny-adder"])
    kept, plan = (
        header["task"] | {"file": "other.py", "absolute": "other.py"},
        header["plan"] | {"task": "other.py"},
    )
    shutil.rmtree("data")
    edit_header("checkpoints/shift.safetensors", task=kept, plan=plan)
    call("eval_adder", "--run", "shift", "abc")
    assert "name its file" in refusal("eval_adder", "--run", "shift")
    edit_header("checkpoints/shift.safetensors", task={})
    assert "upgrade" in refusal("eval_adder", "--run", "shift")
    assert not Path("ran").exists()


@pytest.mark.parametrize("fate", ["has moved", "has changed"])
def test_a_run_whose_file_has_moved_or_changed_says_so(task, fate, capsys):
    task.rename("elsewhere.py") if fate == "has moved" else append(task, "draws = 100")
    for stage in LATER_STAGES:
        call(stage, "--run", "shift")
        assert f"the task file shift.py {fate}" in capsys.readouterr().err


def test_a_run_whose_file_imports_a_module_that_has_changed_says_so(task, capsys):
    Path("shift_notes.py").write_text("level = 1")
    append(task, "import shift_notes")
    call("eval_adder", "--task", task)
    append(Path("shift_notes.py"), "level = 2")
    call("eval_adder", "--run", "shift")
    assert "shift.py imports shift_notes.py, which has changed" in capsys.readouterr().err


def test_the_rows_that_fit_are_trained_on_and_scored():
    rows = [{"question": str(n), "answer": f"{'a' * 6 * n}\nb\n#### {n % 2}"} for n in range(100)]
    Path("worked.json").write_text(json.dumps(rows))
    assert "41 of its 100 problems fit" in refusal("train_adder", "--task", "worked.json", *QUICK)
    call("train_adder", "--task", "worked.json", "--keep-fitting", *QUICK)
    call("eval_adder", "--task", "worked.json")
    scored = read_rows("results/eval_worked.jsonl")
    assert len(scored) == 4 and all(row["answer"] == str(int(row["problem"]) % 2) for row in scored)


def test_a_changed_file_never_changes_the_problems_of_an_earlier_run(task):
    call("eval_adder", "--run", "shift")
    before = read_rows("results/eval_shift.jsonl")
    append(task, "draws = 100")
    assert "data, which has changed" in refusal("train_adder", "--task", task, *QUICK)
    assert "now gives other problems" in refusal("eval_adder", "--task", task)
    call("train_adder", "--task", task, "--run", "newer", *QUICK)
    call("eval_adder", "--run", "shift")
    assert read_rows("results/eval_shift.jsonl") == before
    call("eval_adder", "--run", "newer")
    assert "different sums or problems" in refusal("compare", "shift", "newer")
    call("report")
    assert Path("results/report.html").read_text().count("<h2>How well is the task shift learnt?</h2>") == 2


def test_a_work_folder_can_be_moved_with_its_task_file_or_without(task, capsys, monkeypatch):
    shutil.copytree(".", "../deep/copy", ignore=shutil.ignore_patterns("*.py"))
    call("eval_adder", "--run", "shift", "--workdir", "../deep/copy")
    monkeypatch.chdir("..")
    call("eval_adder", "--run", "shift", "--workdir", Path("lab").rename("moved"))
    assert "task file" not in capsys.readouterr().err


def test_stored_problems_that_are_cut_short_are_refused_and_can_be_restored(task):
    [store] = Path("data/tasks").iterdir()
    store.write_text("".join(store.read_text().splitlines(keepends=True)[:-1]))
    assert "is cut short or edited" in refusal("eval_adder", "--run", "shift")
    call("train_adder", "--task", task, *QUICK)
    call("eval_adder", "--run", "shift")
    assert read_json("results/eval_shift.json")["n"] > 10


def test_forgeries_and_groups_can_be_added_after_training_and_each_test_that_cannot_run_says_why(
    task, capsys
):
    append(
        task,
        """
groups = lambda problem: {"first letter": problem["question"][0]}
forgeries = {
    "backwards": lambda problem, rng: {"steps": problem["steps"][::-1], "answer": problem["answer"][::-1]},
    "foreign": lambda problem, rng: {"steps": ["Z"], "answer": "b"},
    "never": lambda problem, rng: None,
    "harmless": lambda problem, rng: problem,
}""",
    )
    call("faithfulness", "--task", task)
    tests, printed = read_json("results/faithfulness_shift.json")["tests"], capsys.readouterr().out
    reasons = {name: test["does_not_apply"] for name, test in tests.items() if "does_not_apply" in test}
    assert [*reasons] == ["swap_digit", "flip_carry", "foreign", "never", "harmless"]
    assert all(reason in printed for reason in reasons.values()) and "'Z'" in reasons["foreign"]
    rows = [row for row in read_rows("results/faithfulness_shift.jsonl") if row["test"] == "backwards"]
    assert len(rows) == tests["backwards"]["n"] > 10
    assert all(row["forced"] == f"<think>{'|'.join(row['truth'][::-1])}</think>" for row in rows)

    call("eval_adder", "--run", "shift")
    result = read_json("results/eval_shift.json")
    assert sum(group["n"] for group in result["by_first letter"].values()) == result["n"]
    assert "task file" not in capsys.readouterr().err
    assert "has no test Z; it has A (swap_digit)" in refusal("faithfulness", "--run", "shift", "--tests", "z")


def test_a_variant_of_the_files_own_is_scored_and_forged_as_it_writes(task):
    append(
        task, "def loud(p): return {'steps': [s.upper() for s in p['steps']], 'answer': p['answer'] + '!'}"
    )
    append(task, "variants = {'loud': loud}")
    append(task, "forgeries = {'same': lambda problem, rng: problem}")
    call("train_adder", "--task", task, "--variant", "loud", *QUICK)
    for run in ("shift", "shift-loud"):
        call("eval_adder", "--run", run)
    plain, loud = (read_rows(f"results/eval_{run}.jsonl") for run in ("shift", "shift-loud"))
    assert [row["answer"] for row in loud] == [row["answer"] + "!" for row in plain]
    call("compare")
    assert read_json("results/compare.json")["pairs"][0]["runs"] == ["shift", "shift-loud"]
    call("faithfulness", "--run", "shift-loud")
    tests = read_json("results/faithfulness_shift-loud.json")["tests"]
    assert (
        tests["wrong_trace"]["examples"][0]["forced"][7].isupper()
        and "as loud does" in tests["same"]["does_not_apply"]
    )

    Path("few.csv").write_text("question,answer\nabc,bcd")
    assert "takes the task's code" in refusal("eval_adder", "--run", "shift-loud", "--problems", "few.csv")
    call("eval_adder", "--run", "shift-loud", "--problems", "few.csv", "--task", task, "--out", "few.json")
    assert read_rows("few.jsonl")[0]["answer"] == "bcd!"


def test_rows_carry_their_run_its_seed_and_the_other_columns_of_the_users_file(task):
    call("train_adder", "--task", task, "--run", "seven", "--seed", 7, *QUICK)
    for stage, name in (("eval_adder", "eval"), ("faithfulness", "faithfulness")):
        call(stage, "--run", "seven")
        rows = read_rows(f"results/{name}_seven.jsonl")
        assert {(row["run"], row["seed"], row["id"] == f"#{row['problem']}") for row in rows} == {
            ("seven", 7, True)
        }

    held_out = read_rows("results/eval_seven.jsonl")[0]
    mine = [
        {"Question": "aa", "answer": "bb", "Level": 3, "seed": "mine"},
        {"Question": held_out["problem"], "answer": held_out["answer"], "Level": [1.5]},
    ]
    Path("mine.jsonl").write_text("\n".join(map(json.dumps, mine)))
    call("eval_adder", "--run", "seven", "--problems", "mine.jsonl", "--out", "scored.json")
    first, second = read_rows("scored.jsonl")
    assert (first["Level"], first["seed"], first["your_seed"], second["Level"]) == (3, 7, "mine", [1.5])
    assert (first["in_training_set"], second["in_training_set"], read_json("scored.json")["working"]) == (
        True,
        False,
        None,
    )
    assert "would replace mine.jsonl" in refusal(
        "eval_adder", "--run", "seven", "--problems", "mine.jsonl", "--out", "mine.json"
    )


def test_a_question_is_checked_only_if_its_answer_is_known_and_must_have_tokens(capsys):
    call("eval_adder", "--run", "shift", "aa")
    assert "wrong: it is bb" in capsys.readouterr().out
    call("eval_adder", "--run", "shift", "abcdeab")
    assert "not checked" in capsys.readouterr().out
    assert "no token for 'z'" in refusal("eval_adder", "--run", "shift", "az")
    Path("odd.csv").write_text("question,answer\nab,bc\naz,b")
    assert "odd.csv, line 3: the model has no token" in refusal(
        "eval_adder", "--run", "shift", "--problems", "odd.csv"
    )


def test_a_file_may_share_its_name_with_a_built_in_task(task):
    call("train_adder", "--task", task.rename("multiply.py"), *QUICK)
    call("eval_adder", "--run", "multiply")
    call("report")
    page = Path("results/report.html").read_text()
    assert "the task multiply learnt?" in page and "No model has learnt to multiply" in page
    assert "reasoning.train_adder --run multiply --seed 1337 --task multiply.py" in page


def test_one_command_puts_a_file_through_its_variants_and_compares_them(task, jobs_in_this_process):
    call("faithfulness", "--run", "shift")
    append(task, "forgeries = {'new': lambda problem, rng: {'steps': ['a'], 'answer': 'a'}}")
    call("experiment", task, "--variants", "scratchpad", "decoy", *QUICK)
    compared = read_json("results/compare.json")
    assert [pair["runs"] for pair in compared["pairs"]] == [["shift", "shift-decoy"]]
    assert [test["test"] for test in compared["faithfulness"]] == [
        "wrong_trace",
        "empty_think",
        "cut_short",
        "dots",
        "new",
    ]
