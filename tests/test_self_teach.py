"""self_teach.py on a task file, and the task thirty."""

import random
import shlex
import shutil
import signal
from functools import partial
from pathlib import Path

from reasoning import self_teach
from reasoning.adder_data import Sum
from reasoning.core.runs import Run
from reasoning.core.workdir import Workdir
from reasoning.experiments import stages
from reasoning.page.commands import to_make
from reasoning.page.results_folder import read_evidence
from reasoning.tasks.task import Drawn, Response, text_of
from reasoning.tasks.thirty import TASK as THIRTY

import pytest
from helpers import ON_CPU, call, harmless_refusal, read_json, same_weights

LARGEST = """
draws = 3000

def digits(rng, count):
    return "".join(rng.choices("0123456789", k=count))

def draw(rng):
    is_long = rng.random() < 0.05
    question = digits(rng, 7 if is_long else rng.randint(2, 4))
    answer = max(question)
    split = {"split": "long"} if is_long else {}
    return {"question": question, "steps": [answer], "answer": answer, **split}

def harder(rng, level):
    question = digits(rng, 4 + level)
    return [question, question[::-1]]
"""
TEACH = ("--from", "largest", "--run", "taught", "--task", "largest.py", *ON_CPU)
SHORT = (*TEACH, "--rounds", 3, "--questions", 60, "--steps", 8, "--validate-on", 20)
TAUGHT = Path("checkpoints/taught.safetensors")


@pytest.fixture(scope="module")
def started(tmp_path_factory):
    folder = tmp_path_factory.mktemp("largest")
    (folder / "largest.py").write_text(LARGEST)
    call("train_adder", "--workdir", folder, "--task", folder / "largest.py", "--layers", 2, *ON_CPU)
    return folder


@pytest.fixture
def folder(started, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(started, tmp_path, dirs_exist_ok=True))
    return tmp_path


@pytest.fixture
def fed(monkeypatch):
    """The texts of each step. The first is the task's, and the others are the model's own."""
    steps, learn_from = [], self_teach.learn_from

    def record(model, lessons, run):
        steps.append([*map(text_of, lessons)])
        learn_from(model, lessons, run)

    monkeypatch.setattr(self_teach, "learn_from", record)
    return steps


def with_harder(body):
    Path("largest.py").write_text(f"{LARGEST}\ndef harder(rng, level):\n    {body}\n")


@pytest.mark.slow
def test_a_task_file_goes_from_self_teaching_to_the_page(folder, fed, capsys):
    call("self_teach", *SHORT)
    curve = read_json("results/train_taught.json")["curve"]
    assert [point["step"] for point in curve] == [0, 8, 16, 24] and curve[0]["kept"] == 0
    assert all(0 < point["kept"] <= 60 and point["sets"]["long"]["n"] == 20 for point in curve[1:])
    asked = [[text.index("</q>") - len("<q>") for text in texts] for texts in fed]
    assert max(given for given, *_ in asked) == 4
    assert [max(max(own) for _, *own in asked[at : at + 8]) for at in (0, 8, 16)] == [5, 6, 7]

    call("self_teach", *SHORT)
    assert "is up to date" in capsys.readouterr().out and len(fed) == 24
    call("eval_adder", "--run", "taught", *ON_CPU)
    call("report")
    assert "Can a model teach itself harder problems of largest?" in Path("results/report.html").read_text()
    evidence = read_evidence(Path("results"))
    _, again, _ = to_make(evidence, evidence.runs["taught"])
    call("self_teach", *shlex.split(again)[2:], *ON_CPU)
    assert "is up to date" in capsys.readouterr().out


@pytest.mark.slow
def test_a_stopped_run_ends_with_the_weights_of_one_that_ran_through(folder, monkeypatch):
    call("self_teach", *SHORT, "--run", "whole")
    update, done = self_teach.update, []

    def stop_in_the_second_round(*arguments):
        done.append(update(*arguments))
        if len(done) == 11:
            signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(self_teach, "update", stop_in_the_second_round)
    with pytest.raises(SystemExit):
        call("self_teach", *SHORT)
    call("self_teach", *SHORT)
    assert len(done) == 24 and same_weights(TAUGHT, "checkpoints/whole.safetensors")


@pytest.mark.slow
def test_replies_that_disagree_are_not_learnt(folder, fed, capsys):
    with_harder('return [digits(rng, 3).replace("9", "0") + "0", "9" + digits(rng, 3)]')
    call("self_teach", *SHORT, "--rounds", 1, "--questions", 10)
    assert {len(texts) for texts in fed} == {1} and "seldom agreed" in capsys.readouterr().err


@pytest.mark.slow
def test_a_question_with_one_wording_is_sampled_and_no_held_out_one_is_asked(folder, fed):
    with_harder("return digits(rng, 2)")
    call("self_teach", *SHORT)
    own = {text.removeprefix("<q>")[:2] for _, *texts in fed for text in texts}
    held_out = Run(Workdir(folder), "largest").held_out
    assert len(own) > 20 and any(len(each) == 2 for each in held_out) and not own & held_out


@pytest.mark.slow
@pytest.mark.parametrize(
    ("body", "said"),
    [
        ("return draw(rng)", "return a question, or a list"),
        ("return []", "return a question, or a list"),
        ('return "12345" if level < 3 else "12x45"', "'x'"),
        ('return "1" * 100 * level', "fills the model's context"),
        ('return "1</q>"', "which no text of a task may"),
        ("return 1 / 0", "ZeroDivisionError"),
    ],
)
def test_a_fault_in_any_rounds_questions_is_named_before_training(folder, body, said):
    with_harder(body)
    Run(Workdir(folder), "largest", task="largest.py")  # it stores the edited file
    assert said in harmless_refusal(folder, "self_teach", *SHORT)


@pytest.mark.slow
def test_the_task_file_must_be_named(folder):
    assert "name it with --task" in harmless_refusal(folder, "self_teach", *TEACH[:4])


# Thirty digits


@pytest.mark.parametrize("variant", ["scratchpad", "direct"])
def test_a_right_reply_is_read_as_the_sum_wherever_its_digits_stand(variant):
    rng, way = random.Random(0), THIRTY.variants[variant]
    edges = [Sum(0, 0), Sum(5, 5), Sum(100, 0), Sum(10**30 - 1, 1), Sum(10**30 - 1, 10**30 - 1)]
    for problem in [*edges, *(THIRTY.harder(rng, level)[0] for level in range(1, 13) for _ in range(20))]:
        for text in (way.text(problem), text_of(way.spans(problem, rng))):
            assert way.read(Response(text).answer) == str(problem.a + problem.b)


def test_the_given_sums_have_three_digits_and_the_new_ones_grow_to_thirty():
    rng = random.Random(0)
    assert max(each.digits for each in THIRTY.drawn.read("train")) == 3
    longest = [max(THIRTY.harder(rng, level)[0].digits for _ in range(30)) for level in (1, 2, 9, 12)]
    assert longest == [6, 9, 30, 30]


@pytest.mark.slow
def test_the_true_answer_to_a_long_sum_never_steers_training(tmp_path, monkeypatch, fed):
    """All replies are taken to agree, since a model that is trained so briefly would keep none."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(self_teach, "agree", lambda parent, replies: True)
    call("train_adder", "--task", "thirty", "--variant", "direct", "--width", 48, "--steps", 40, *ON_CPU)
    flags = ("--from", "thirty-direct-start", "--rounds", 2, "--questions", 4, "--steps", 3, *ON_CPU)
    call("self_teach", *flags, "--validate-on", 1, "--run", "taught")

    def only_if_short(true):
        def checked(problem):
            assert problem.digits <= 3
            return true.fget(problem)

        return property(checked)

    for name in ("answer", "working"):
        monkeypatch.setattr(Sum, name, only_if_short(getattr(Sum, name)))
    unscored = {"loss": 0, "validation_accuracy": 0, "kept": 0, "sets": {}}
    monkeypatch.setattr(self_teach, "check", lambda *_: unscored)
    call("self_teach", *flags, "--run", "blind")
    assert {len(texts) for texts in fed} == {4} and same_weights(TAUGHT, "checkpoints/blind.safetensors")


def test_make_thirty_names_the_first_seeds_run_thirty(tmp_path, capsys):
    call("experiment", "thirty", "--seeds", 7, 8, "--workdir", tmp_path, "--dry-run", "--group", 2)
    commands = [shlex.split(line) for line in capsys.readouterr().out.splitlines()]
    assert [(each[each.index("--from") + 1], each[each.index("--run") + 1]) for each in commands] == [
        ("thirty-start-7", "thirty"),
        ("thirty-direct-start-7", "thirty-direct"),
        ("thirty-start-8", "thirty-8"),
        ("thirty-direct-start-8", "thirty-direct-8"),
    ]


@pytest.mark.slow
def test_make_thirty_ends_with_a_page_that_claims_no_gain(tmp_path, monkeypatch, jobs_in_this_process):
    monkeypatch.chdir(tmp_path)
    few = {name: THIRTY.drawn.read(name, 2) for name in ("train", "validation", "test", "chain 30")}
    monkeypatch.setitem(vars(THIRTY), "drawn", Drawn(few))
    monkeypatch.setattr(stages, "self_teach", partial(stages.self_teach, rounds=1, questions=1))
    call("experiment", "thirty", "--steps", 2, "--width", 48, *ON_CPU)
    assert [*read_json("results/experiment_thirty.json")["runs"]] == ["thirty", "thirty-direct"]
    page = Path("results/report.html").read_text()
    assert "thirty digits from three?" in page and "That is not shown: on " in page
    call("compare", "thirty", "thirty-direct", "--out", "paired.json")
    assert read_json("paired.json")["pairs"][0]["correct"] == [0, 0]


def test_each_size_of_training_set_has_a_self_taught_run_of_its_own(tmp_path, capsys):
    call("experiment", "thirty", "--examples", 100, 200, "--workdir", tmp_path, "--dry-run", "--group", 2)
    commands = [shlex.split(line) for line in capsys.readouterr().out.splitlines()]
    assert len({each[each.index("--run") + 1] for each in commands}) == len(commands) == 4
