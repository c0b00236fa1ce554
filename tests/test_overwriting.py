"""A stage replaces only what this product wrote, and never its own input."""

import shutil
from pathlib import Path

import pytest
from fake_server import Scripted, as_vllm, careless_adder
from helpers import BRIEF, REFERENCE, ROOT, SMALL_DATA, call, harmless_refusal, read_json, read_rows

PROBLEMS = '{"question": "1+2", "answer": "3"}\n{"question": "20+31", "answer": "51"}\n'


@pytest.fixture
def here(tmp_path, monkeypatch):
    """The release's work folder, whose files have none of the marks that later ones have."""
    monkeypatch.chdir(shutil.copytree(ROOT / "tests/released/d2ea190/workdir", tmp_path, dirs_exist_ok=True))
    return tmp_path


@pytest.fixture
def served():
    with as_vllm(Scripted(careless_adder)) as url:
        yield "--openai", url


def write(path, text):
    Path(path).parent.mkdir(exist_ok=True, parents=True)
    Path(path).write_text(text)


@pytest.mark.parametrize("stage", ["eval_adder", "budget_forcing", "served_faithfulness"])
@pytest.mark.parametrize("out", ["q.json", "q.jsonl", "link.json", "sub/../q.json"])
def test_the_problem_file_is_never_replaced(here, served, stage, out):
    write("q.jsonl", PROBLEMS)
    Path("sub").mkdir()
    Path("link.jsonl").symlink_to("q.jsonl")
    model = () if stage == "eval_adder" else served
    assert "this stage's input" in harmless_refusal(
        here, stage, *model, "--problems", "q.jsonl", "--out", out
    )


def test_nor_is_an_input_that_the_product_wrote(here):
    rows = "results/eval_scratchpad.jsonl"
    assert "input" in harmless_refusal(here, "budget_forcing", "--regrade", rows, "--out", rows[:-1])
    assert "input" in harmless_refusal(here, "compare", "a", "b", "--out", rows[:-1])


COMMANDS = {
    "adder_data": (), "train_adder": (*BRIEF, "--run", "new"), "eval_adder": (), "faithfulness": (),
    "sampling_tree": (), "to_gguf_adder": (), "to_transformers": (), "compare": (), "report": (),
    "run_all": (), "study": (), "experiment": ("long",), "train_text": (ROOT / "README.md",),
    "budget_forcing": ("--run", "scratchpad"), "served_faithfulness": (), "hints": (), "step_by_step": (),
    "look_inside": (), "testbench": (), "train_rl": ("--from", "scratchpad", "--run", "new"),
    "ask": ("1+2",), "playground": (), "self_correction": ("--run", "scratchpad"),
    "tune_budget": ("--run", "scratchpad"), "audit": ("results/eval_scratchpad.jsonl", "--scores", "correct"),
    "sweep": ("addition", "--vary", "layers=1"), "original": (),
    "self_teach": ("--from", "scratchpad", "--run", "new"),
}  # fmt: skip


def test_every_stage_is_listed():
    stages = {path.stem for path in (ROOT / "reasoning").glob("[!_]*.py")} - {"api"}
    assert stages == {*COMMANDS, "record_chat", "real_model"}  # which need a server, and are tested below


def test_make_real_keeps_a_file_of_the_users_too(here, served):
    write("precious.json", "my notes")
    assert "precious.json" in harmless_refusal(here, "real_model", *served, "--out", "precious.json")


@pytest.mark.parametrize("stage", COMMANDS)
@pytest.mark.parametrize("text", ['{"format_version": 1, "mine": true}', "my notes"])
def test_out_never_replaces_a_file_of_the_users(here, stage, text):
    write("precious.json", text)
    assert "precious.json" in harmless_refusal(here, stage, *COMMANDS[stage], "--out", "precious.json")


def test_nor_do_the_rows_beside_it_or_the_result_of_one_question(here):
    write("notes.jsonl", PROBLEMS)
    assert "notes.jsonl would be" in harmless_refusal(here, "faithfulness", "--out", "notes.json")
    assert "notes.jsonl would be" in harmless_refusal(here, "eval_adder", "1+2", "--out", "notes.jsonl")


def test_a_result_that_was_cut_short_and_an_empty_file_are_replaced(here):
    write("empty.json", "")
    write("cut.json", Path("results/eval_scratchpad.json").read_text()[:300])
    for out in ("empty.json", "cut.json"):
        call("eval_adder", "--out", out)
        assert read_json(out)["set"] == "test"


@pytest.mark.parametrize("name", ["train.txt", "digits_6.txt", "manifest.json"])
@pytest.mark.parametrize("beside_our_data", [False, True])
def test_a_users_data_is_kept(tmp_path, name, beside_our_data):
    if beside_our_data:
        call("adder_data", "--workdir", tmp_path, *SMALL_DATA)
    write(tmp_path / "data" / name, "12+30\n")
    assert f"{name} would be" in harmless_refusal(tmp_path, "adder_data", "--workdir", tmp_path, *SMALL_DATA)


def test_figures_of_the_users_are_neither_replaced_nor_deleted(here, capsys):
    mine = {Path(f"results/figures/{name}"): "<svg>Matplotlib</svg>" for name in ("loss.svg", "prose.pdf")}
    for path, text in mine.items():
        write(path, text)
    for _ in range(2):
        call("report")
        assert {path: path.read_text() for path in mine} == mine
        assert capsys.readouterr().err.count("was not drawn by tiny-adder") == 1
    Path("results/train_scratchpad.json").unlink()
    call("report")
    assert not Path("results/figures/loss.pdf").exists() and Path("results/figures/loss.svg").exists()


@pytest.mark.slow
def test_figures_from_before_they_were_marked_are_known_by_their_page(tmp_path, monkeypatch, capsys):
    shutil.copy(REFERENCE / "train_scratchpad.json", tmp_path)
    flags = "--results", tmp_path, "--out", tmp_path / "page.html"
    with monkeypatch.context() as released:
        released.setattr("reasoning.page.figures.FORMATS", {"svg": {}, "pdf": {}})
        call("report", *flags)
    call("report", *flags)
    assert not capsys.readouterr().err
    assert all(b"Drawn by tiny-adder" in path.read_bytes() for path in tmp_path.glob("figures/loss.*"))


def scored_on():
    return {read_json(path)["settings"]["problems"]: path for path in Path("results").glob("eval_*.json")}


def test_scores_on_a_file_stand_beside_those_on_the_test_set_and_on_another_file(here):
    on_the_test_set = Path("results/eval_scratchpad.json").read_bytes()
    write("A/test.jsonl", PROBLEMS)
    write("B/test.jsonl", PROBLEMS.splitlines()[0])
    for problems in ("A/test.jsonl", "B/test.jsonl", "A/test.jsonl"):
        call("eval_adder", "--problems", problems)
    assert Path("results/eval_scratchpad.json").read_bytes() == on_the_test_set
    assert len(list(Path("results").glob("eval_*.json"))) == 3
    assert [len(read_rows(scored_on()[f"{each}/test.jsonl"].with_suffix(".jsonl"))) for each in "AB"] == [
        2,
        1,
    ]


def test_the_test_set_takes_its_usual_name_back_and_loses_nothing(here):
    shutil.rmtree("results")
    write("mine.jsonl", PROBLEMS)
    call("eval_adder", "--problems", "mine.jsonl")
    assert scored_on() == {"mine.jsonl": Path("results/eval_scratchpad.json")}
    call("eval_adder")
    assert scored_on()[None] == Path("results/eval_scratchpad.json")
    assert len(read_rows(scored_on()["mine.jsonl"].with_suffix(".jsonl"))) == 2


def test_a_smaller_sweep_stands_beside_a_larger_one(here):
    released = read_json("results/every_sum_scratchpad.json")["n"]
    for below in (4, 2):
        call("eval_adder", "--all", "--below", below)
    assert {read_json(path)["n"] for path in Path("results").glob("every_sum*.json")} == {released, 16, 4}


@pytest.mark.parametrize(
    ("stage", "name"), [("budget_forcing", "forcing"), ("served_faithfulness", "served")]
)
def test_served_results_for_two_files_of_one_name_are_both_kept(here, served, stage, name):
    write("A/test.jsonl", PROBLEMS)
    write("B/test.jsonl", PROBLEMS.splitlines()[0])
    for problems in ("A/test.jsonl", "B/test.jsonl", "B/test.jsonl", "./A/test.jsonl"):
        call(stage, *served, "--problems", problems)
    kept = Path("results").glob(f"{name}_test-*.json")
    assert sorted(read_json(path)["problems"] for path in kept) == [1, 2]


def test_one_faithfulness_test_joins_the_others_and_another_seed_sets_them_aside(here):
    path = Path("results/faithfulness_scratchpad.json")
    call("faithfulness")
    tests, rows = read_json(path)["tests"], read_rows(path.with_suffix(".jsonl"))
    call("faithfulness", "--tests", "B")
    assert list(read_json(path)["tests"].items()) == list(tests.items()) and len(tests) == 6
    assert read_rows(path.with_suffix(".jsonl")) == rows

    call("faithfulness", "--tests", "A", "--seed", 5)
    assert len(read_json(path)["tests"]) == 1
    assert read_json(path.with_stem(f"{path.stem}@seed-1337"))["tests"] == tests
