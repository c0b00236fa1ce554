import os
import shlex
import shutil
import signal
import subprocess
import time
from itertools import chain
from threading import Thread

from reasoning import study
from reasoning.core.checkpoints import load_checkpoint
from reasoning.core.workdir import sole_writer
from reasoning.experiments.runner import Job, run_jobs

import pytest
from helpers import BRIEF, REFERENCE, call, read_json, refusal

pytestmark = pytest.mark.slow

TINY = (*BRIEF, "--layers", 1, "--examples", 50)


def dry_run(capsys, *flags):
    """The commands, by group."""
    call("study", "--dry-run", *flags)
    groups = capsys.readouterr().out.strip().split("\n\n")
    return [[line for line in group.splitlines() if not line.startswith("#")] for group in groups]


def flag(line, name):
    words = shlex.split(line)
    return words[words.index(name) + 1] if name in words else None


def modified(folder):
    return {path.name: path.stat().st_mtime_ns for path in folder.glob("*/[!.]*") if path.is_file()}


def test_classic_has_the_originals_settings_and_a_dry_run_writes_nothing(tmp_path, capsys):
    data, training, *_ = dry_run(capsys, "--recipe", "classic", "--workdir", tmp_path)
    assert len(data) == 1 and not list(tmp_path.iterdir())
    assert {(flag(line, "--recipe"), flag(line, "--seed")) for line in training} == {("classic", "1337")}
    assert {
        tuple(flag(line, name) for name in ("--variant", "--steps", "--examples")) for line in training
    } == {
        *((variant, "5000", None) for variant in ("direct", "filler", "scratchpad", "decoy")),
        *((variant, "2500", "3000") for variant in ("direct", "scratchpad")),
        ("direct", flag(training[1], "--steps"), None),  # on equal tokens
    }


def test_the_steps_for_equal_tokens_are_those_that_gave_the_published_runs_equal_tokens(tmp_path, capsys):
    longer, honest = (
        read_json(REFERENCE / f"train_{run}-steady-1337.json")
        for run in ("direct-equal-tokens", "scratchpad")
    )
    assert longer["tokens"] == pytest.approx(honest["tokens"], rel=0.002)
    [line] = [line for line in dry_run(capsys, "--workdir", tmp_path)[1] if longer["run"] in line]
    assert flag(line, "--steps") == str(longer["steps"])


def test_the_steps_for_equal_tokens_follow_an_edit_of_the_thinking(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(study, "SCRATCHPAD", study.DIRECT)
    assert flag(dry_run(capsys, "--workdir", tmp_path)[1][1], "--steps") == "4000"


def test_overwrite_reaches_every_training(tmp_path, capsys):
    assert all("--overwrite" in line for line in dry_run(capsys, "--workdir", tmp_path, "--overwrite")[1])


def test_each_seed_and_recipe_has_runs_of_its_own(untrained, capsys):
    lines = dry_run(capsys, "--seeds", 1, 2, 2)[1] + dry_run(capsys, "--seeds", 1, "--recipe", "classic")[1]
    assert len({flag(line, "--run") for line in lines}) == len(lines) == 3 * 7


def test_one_group_comes_bare(untrained, capsys):
    call("study", "--dry-run", "--group", 3)
    bare = capsys.readouterr().out.splitlines()
    assert bare == dry_run(capsys)[2] and len(bare) == 7 + 2


def test_the_printed_commands_make_the_study_which_then_redoes_only_what_is_missing(
    drawn, tmp_path, capsys, jobs_in_this_process
):
    folder = shutil.copytree(drawn, tmp_path / "a folder; with 'marks'")
    _, training, *later = dry_run(capsys, *TINY, "--workdir", folder)
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    side_by_side = [subprocess.Popen(line, shell=True, env=environment, cwd="/") for line in training[:2]]
    assert [job.wait() for job in side_by_side] == [0, 0]
    for line in chain(training[2:], *later):  # here they need not import torch again
        call(*shlex.split(line.partition(" -m ")[2]))

    results = folder / "results"
    trained = [read_json(path) for path in results.glob("train_*.json")]
    assert sorted(result["steps"] for result in trained) == [10, 10, 20, 20, 20, 20, 63]
    for result in trained:
        assert read_json(results / f"eval_{result['run']}.json")["checkpoint"] == result["checkpoint"]
    assert (
        len(read_json(results / "compare.json")["pairs"]) == 6 + 1 + 1
    )  # the last two: little data, equal tokens

    (results / "eval_direct-steady-1337.json").write_text("{")
    (folder / "checkpoints/direct-few-steady-1337.safetensors").unlink()
    before = modified(folder)
    call("study", *TINY, "--workdir", folder)
    changed = {name for name, when in modified(folder).items() if before.get(name) != when}
    redone = {name.partition(".")[0] for name in changed if "-steady-" in name}
    # The results of the new checkpoint are written again unless it is the old one, to the last byte.
    redone -= {"train_direct-few-steady-1337", "eval_direct-few-steady-1337"}
    assert redone == {"eval_direct-steady-1337", "direct-few-steady-1337"}
    assert "reasoning.study --steps 20 " in (results / "report.html").read_text()


@pytest.fixture
def ctrl_c_works():
    """A suite that was started in the background inherits a Ctrl-C that is ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def test_ctrl_c_lets_a_running_job_save_and_starts_no_more(untrained, ctrl_c_works):
    def training(run):
        flags = [*TINY, "--steps", 5000, "--run", run, "--save-every", 1]
        return Job("train_adder", [*map(str, flags)])

    def interrupt_once_it_trains():
        while not (untrained / "checkpoints/first.unfinished").exists():
            time.sleep(0.05)
        os.kill(os.getpid(), signal.SIGINT)

    Thread(target=interrupt_once_it_trains, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        run_jobs([training("first"), training("second")], at_once=1)
    assert [path.name for path in (untrained / "checkpoints").glob("[!.]*")] == ["first.unfinished"]
    with sole_writer(untrained / "checkpoints/first.unfinished"):  # its process has gone
        assert load_checkpoint(untrained / "checkpoints/first.unfinished").resume["progress"][0] > 0


def test_a_jobs_mistake_ends_the_study_in_one_line(untrained, monkeypatch):
    monkeypatch.setattr(study, "ARMS", {"few": study.Arm("direct", has_few_sums=True)})
    assert "few-steady-1337: there are only 20,000" in refusal("study", *TINY, "--examples", 20_001)


def test_the_original_has_its_five_models_and_shares_them_with_the_classic_study(tmp_path, capsys):
    call("original", "--workdir", tmp_path, "--dry-run", "--group", 2)
    own = capsys.readouterr().out.splitlines()
    of_study = dry_run(capsys, "--recipe", "classic", "--workdir", tmp_path)[1]
    assert len(own) == 5
    assert all(sorted(line.split()) in [sorted(each.split()) for each in of_study] for line in own)


def test_each_figure_of_the_original_stands_beside_our_own(untrained, jobs_in_this_process, capsys):
    flags = (*BRIEF, "--layers", 1, "--steps", 4)
    call("original", *flags)
    table = {(each["model"], each["measure"]): each for each in read_json("results/original.json")["table"]}
    scores = read_json("results/eval_filler-classic-1337.json")
    assert table["filler", "test sums right"]["original"] == 98.65
    by_carries = [each for (model, measure), each in table.items() if model == "filler" and "carr" in measure]
    assert sum(each["n"] for each in by_carries) == scores["n"] == 200
    assert table["filler", "misses that are 100 too high"]["n"] == 200 - scores["correct"]
    assert [measure[0] for _, measure in table if measure[1] == ":"] == [*"ABBCD"]
    assert "80.4%" in capsys.readouterr().out

    call("original", *flags, "--runs", "direct-few", "--batch", 256)
    assert read_json("results/train_direct-few-classic-batch256-1337.json")["plan"]["recipe"]["batch"] == 256
    assert len([*untrained.glob("results/original*.json")]) == 2
