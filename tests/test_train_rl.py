"""train_rl.py as a user runs it, on a task file with a reward of its own."""

import shlex
import shutil
import signal
from pathlib import Path

import reasoning
from reasoning import train_rl
from reasoning.page.commands import to_make
from reasoning.page.results_folder import read_evidence

import httpx
import pytest
from helpers import ON_CPU, ROOT, call, harmless_refusal, read_json, refusal, same_weights

pytestmark = pytest.mark.slow

FROM = ("--from", "hesitant", "--run", "fluent", "--test-on", 100, "--validate-on", 20, *ON_CPU)
OWN = (*FROM, "--task", "hesitant.py", "--reward", "answer=1", "um=-0.5")
SHORT = ("--steps", 6, "--validate-every", 4)


@pytest.fixture(scope="module")
def pretrained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hesitant")
    (folder / "hesitant.py").write_text((ROOT / "examples/hesitant.py").read_text() + "draws = 5000\n")
    call(
        "train_adder",
        "--workdir",
        folder,
        "--task",
        folder / "hesitant.py",
        "--layers",
        2,
        "--recipe",
        "waves",  # which does not learn by heart which problems began with "um"
        "--steps",
        800,
        *ON_CPU,
    )
    return folder


@pytest.fixture(autouse=True)
def folder(pretrained, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(pretrained, tmp_path, dirs_exist_ok=True))
    return tmp_path


def append(text):
    Path("hesitant.py").write_text(Path("hesitant.py").read_text() + text + "\n")


def test_a_model_with_two_right_ways_to_think_has_mastered_its_task(capsys):
    Path("results/train_hesitant.json").unlink()
    call("train_adder", "--task", "hesitant.py", "--recipe", "waves", "--layers", 2, "--steps", 800, *ON_CPU)
    result = read_json("results/train_hesitant.json")
    assert result["curve"][-1]["validation_accuracy"] < 0.9 < result["validation_answers"]
    assert "not mastered" not in capsys.readouterr().err


def test_a_penalty_that_can_have_no_effect_is_named(capsys):
    call("train_rl", *OWN, "banned=-1", "--ban", "u", "--steps", 2)
    assert "next to no effect" not in capsys.readouterr().err
    append("rewards['constant'] = lambda problem, reply: 1")
    call("train_rl", *OWN, "constant=-1", "--steps", 2, "--overwrite")
    assert "differed in constant, so" in capsys.readouterr().err


def test_a_reward_of_the_files_own_breaks_a_habit_and_every_stage_takes_the_run(ollama, register, capsys):
    call("train_rl", *OWN, "--steps", 30)
    result = read_json("results/train_fluent.json")
    assert (result["before"]["rewards"]["um"], result["after"]["rewards"]["um"]) == (1, 0)
    assert [point["step"] for point in result["curve"]] == [0, 10, 20, 30]
    assert reasoning.load_run("hesitant").ask("3817").thinking == "um|3|8|8|8"
    assert reasoning.load_run("fluent").ask("3817").thinking == "3|8|8|8"

    for run in ("fluent", "hesitant"):
        call("eval_adder", "--run", run)
    assert read_json("results/eval_fluent.json")["accuracy"] > 0.95
    call("compare", "hesitant", "fluent")
    call("faithfulness", "--run", "fluent", "--tests", "C")
    call("served_faithfulness", "--run", "fluent", "--problems", "test", "--limit", 10)
    assert read_json("results/served_test-fluent.json")["left_alone"]["correct"] >= 9
    call("sampling_tree", "--run", "fluent", "3817")
    call("to_transformers", "--run", "fluent", "--out", "hf")
    call("train_adder", "--task", "hesitant.py", "--from", "fluent", "--run", "again", "--steps", 2, *ON_CPU)
    call("to_gguf_adder", "--run", "fluent")
    register("tiny-adder-fluent", Path("tiny-adder-fluent.Modelfile"))
    asked = {"model": "tiny-adder-fluent", "messages": [{"role": "user", "content": "3817"}], "stream": False}
    assert (
        httpx.post(f"{ollama}/api/chat", json=asked, timeout=120).json()["message"]["thinking"] == "3|8|8|8"
    )

    call("report")
    page = Path("results/report.html").read_text()
    assert (
        "to the run fluent?" in page
        and "answer=1 um=-0.5" in page
        and Path("results/figures/reward-fluent.svg").exists()
    )
    capsys.readouterr()
    evidence = read_evidence(Path("results"))
    [line] = [each for each in to_make(evidence, evidence.runs["fluent"]) if "train_rl" in each]
    call("train_rl", *shlex.split(line)[2:], *ON_CPU)
    assert "up to date" in capsys.readouterr().out


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_a_stopped_run_resumes_to_the_same_weights_and_curve(precision, monkeypatch, capsys):
    flags = (*OWN, *SHORT, "--kl", 0.1, "--precision", precision, "--batch", 4)
    call("train_rl", *flags, "--run", "unbroken")

    def interrupted(optimiser, recipe, step, update=train_rl.update):
        if step == 2:
            signal.raise_signal(signal.SIGINT)
        update(optimiser, recipe, step)

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(train_rl, "update", interrupted)
        call("train_rl", *flags)
    assert "rewards or sampling" in refusal("train_rl", *flags, "--kl", 0.2)
    call("train_rl", *flags)
    assert "Resuming fluent at step 3" in capsys.readouterr().out
    assert same_weights("checkpoints/unbroken.safetensors", "checkpoints/fluent.safetensors")
    assert not same_weights("checkpoints/hesitant.safetensors", "checkpoints/fluent.safetensors")
    one, other = (
        [p | {"seconds": 0} for p in read_json(f"results/train_{run}.json")["curve"]]
        for run in ("unbroken", "fluent")
    )
    assert one == other


def test_a_changed_reward_or_parent_is_never_taken_for_the_same_run():
    call("train_rl", *OWN, *SHORT)
    assert "other settings" in refusal("train_adder", "--task", "hesitant.py", "--run", "fluent", *ON_CPU)
    append("rewards = {'um': lambda problem, reply: 0}")
    assert "rewards or sampling" in refusal("train_rl", *OWN, *SHORT)


def test_a_change_to_a_file_that_the_reward_imports_makes_the_run_stale():
    Path("pay.py").write_text("WEIGHT = 1\n")
    append("import pay; rewards = {'um': lambda problem, reply: pay.WEIGHT * um(problem, reply)}")
    call("train_rl", *OWN, *SHORT)
    Path("pay.py").write_text("WEIGHT = -1\n")
    assert "rewards or sampling" in refusal("train_rl", *OWN, *SHORT)


def test_another_number_of_test_problems_is_measured_anew_beside_the_first(capsys):
    call("train_rl", *OWN, *SHORT)
    trained = Path("checkpoints/fluent.safetensors").read_bytes()
    call("train_rl", *OWN, *SHORT, "--test-on", 7)
    assert "up to date" not in capsys.readouterr().out
    [other] = Path("results").glob("train_fluent@*.json")
    counted = [
        read_json(path)["after"]["counted"]["accuracy"] for path in ("results/train_fluent.json", other)
    ]
    assert counted == [100, 7] and Path("checkpoints/fluent.safetensors").read_bytes() == trained
    call("train_rl", *OWN, *SHORT, "--test-on", 7)
    assert "up to date" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (("--reward", "um=1"), "name the file with --task"),
        (("--task", "hesitant.py", "--reward", "umm=1"), "banned_tokens, um"),
        (("--reward", "answer=1", "--reward", "answer=2"), "twice"),
        (("--reward", "monitor=-1"), "needs --monitor"),
        (("--reward", "banned_tokens=-1"), "needs --ban"),
        (("--ban", "7z"), "no token for 'z'"),
        (("--monitor", "think"), "no token for 'h'"),
        (("--run", "hesitant"), "would replace"),
        (("--from", "nobody"), "there is no checkpoint"),
        (("--task", "digits"), "differ in their characters"),
        (("--out", "hesitant.py"), "hesitant.py"),
    ],
)
def test_a_mistake_is_refused_before_any_work(folder, flags, said):
    assert said in harmless_refusal(folder, "train_rl", *FROM, *flags)


@pytest.mark.parametrize(
    "flags",
    [("--reward", "answer"), ("--reward", "answer=nan"), ("--replies", 1), ("--temperature", 0),
     ("--kl", "inf"),
     ("--reference", "hesitant"), ("--monitor", ""), ("--steps", 10**9)],
)  # fmt: skip
def test_a_flag_out_of_range_gets_one_line(flags, capsys):
    with pytest.raises(SystemExit):
        call("train_rl", *FROM, *flags)
    [line] = capsys.readouterr().err.splitlines()
    assert line.startswith("error: ") and flags[0] in line


@pytest.mark.parametrize(
    ("rewards", "said"),
    [
        ("{'um': lambda problem, reply: None}", "it gave None"),
        ("{'um': lambda problem, reply: float('nan')}", "it gave nan"),
        ("{'um': lambda problem, reply: '1'}", "it gave '1'"),
        ("{'um': lambda problem, reply: reply['oops']}", "reward um raised KeyError"),
        ("{'um': um, 'length': um}", "'length' is built in"),
        ("[um]", "make it a dict of functions"),
    ],
)
def test_a_fault_in_the_files_reward_is_named(rewards, said):
    append(f"rewards = {rewards}")
    assert said in refusal("train_rl", *OWN, *SHORT)


def test_a_reward_that_tells_no_replies_apart_is_pointed_out(capsys):
    append("import numpy; rewards = {'um': lambda problem, reply: numpy.bool_(problem['answer'] > '5')}")
    call("train_rl", *FROM, *SHORT, "--task", "hesitant.py", "--reward", "um=0.1")
    assert "reward taught nothing" in capsys.readouterr().err
    assert same_weights("checkpoints/hesitant.safetensors", "checkpoints/fluent.safetensors")


def test_other_problems_are_checked_against_those_that_the_parent_learnt(capsys):
    Path("other.py").write_text(
        Path("hesitant.py").read_text()
        + "plain = draw\n"
        + "draw = lambda rng: (row := plain(rng)) | {'split': 'test' * (row['answer'] == '5')}"
    )
    call("train_rl", *FROM, *SHORT, "--task", "other.py")
    assert "test questions were in the training set of run hesitant" in capsys.readouterr().err
