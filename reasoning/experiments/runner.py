"""Run stages as commands: one after another, side by side, or only printed, for Slurm or GNU parallel.

flags = as_flags(workdir=Path("runs"), run="decoy", tests=["A", "C"])
run_jobs([Job("faithfulness", flags)])
"""

import os
import re
import shlex
import signal
import site
import subprocess
import sys
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from threading import Thread

from reasoning.core.errors import UserError
from reasoning.core.source import PACKAGE, model_file
from reasoning.core.terminal import WATCHED

from tqdm import tqdm

_PROGRESS_BAR = re.compile(r"(?:(.+): )? *([0-9]+%)\|.*\[[0-9:]+<([0-9:?]+)")  # label, share and time left
_WORTH_SHOWING = re.compile(r"note: |Training ended |Left out: |Resuming |.* is stale, and is kept as ")
_UP_TO_DATE = re.compile(r"Run \S+ is up to date\.")
_KEPT = re.compile(r"Run \S+ is kept, ")


@dataclass(frozen=True)
class Job:
    stage: str  # the name of its script
    flags: Sequence[str]
    label: str = ""  # what its line of progress calls it, if not by its stage
    can_skip: Callable[[], bool] = lambda: False  # asked when its turn comes

    @property
    def command(self) -> list[str]:
        """With -P, a model.py or a reasoning/ in the current folder cannot stand in for ours."""
        return [sys.executable, "-P", "-m", f"reasoning.{self.stage}", *self.flags]

    def __str__(self) -> str:
        return shlex.join(["env", f"PYTHONPATH={_python_path()}", *self.command])


Groups = Mapping[str, Sequence[Job]]  # by title. A job needs only what the groups before its own have made


def as_flags(**values: object) -> list[str]:
    """`keep_old=True` is a switch, a list or tuple gives several values, and None or False is left out."""
    flags = []
    for name, value in values.items():
        flag = "--" + name.strip("_").replace("_", "-")
        if value is True:
            flags.append(flag)
        elif isinstance(value, list | tuple):
            flags += [flag, *map(str, value)] if value else []
        elif value is not None and value is not False:
            flags += [f"{flag}={value}"] if str(value).startswith("-") else [flag, str(value)]
    return flags


def _python_path() -> str:
    """Where a job finds the very package and model.py that this process uses."""
    folders = {PACKAGE.parent, model_file().resolve().parent}
    # If they lie apart, a folder that holds both comes last, or it would hide the other.
    in_order = sorted(folders, key=lambda each: (each / "model.py").exists() + (each / PACKAGE.name).exists())
    ours = [str(each) for each in in_order if str(each) not in site.getsitepackages()]
    inherited = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    return os.pathsep.join(dict.fromkeys([*ours, *map(os.path.abspath, filter(None, inherited))]))


def print_groups(groups: Groups, only: int | None = None) -> None:
    """One group comes bare, one command a line. All of them together make a shell script."""
    for number, (title, jobs) in enumerate(groups.items(), 1):
        if only is None:
            print(f"# Group {number}: {title}{'' if jobs else ' (done)'}", *jobs, "", sep="\n")
        elif only == number and jobs:
            print(*jobs, sep="\n")


def run_groups(groups: Groups, at_once: int) -> None:
    for title, jobs in groups.items():
        if jobs:
            print(f"\n== {title}", flush=True)
            run_jobs(jobs, at_once)


def run_jobs(jobs: Sequence[Job], at_once: int = 1, verbose: bool = False) -> dict[str, float]:
    """Run those that cannot be skipped, in order, and return the seconds that each stage took.

    A job shows one line and its notes or, if `verbose`, all that it prints. Once one fails, no more start.
    """
    waiting, running, ended = deque(jobs), list[_Process](), list[_Process]()
    width = max([20, *(len(job.label or job.stage) for job in jobs)]) + 2
    status = tqdm(bar_format="{desc}", leave=False, dynamic_ncols=True, disable=verbose or None)

    def show(job: Job, outcome: str) -> None:
        tqdm.write(f"{job.label or job.stage:<{width}}{outcome}")
        sys.stdout.flush()

    try:
        while waiting or running:
            while waiting and len(running) < at_once:
                if (job := waiting.popleft()).can_skip():
                    show(job, "up to date")
                    continue
                sharing = min(at_once, 1 + len(running) + sum(not each.can_skip() for each in waiting))
                running.append(_Process(job, sharing, verbose))
            time.sleep(0.05)
            for process in [each for each in running if each.has_ended]:
                running.remove(process)
                ended.append(process)
                if process.returncode:
                    waiting.clear()
                elif not verbose:
                    show(process.job, process.outcome)
            status.set_description_str("; ".join(each.progress for each in running))
    finally:
        status.close()
        for process in running:
            process.stop()
    if failed := [each for each in ended if each.returncode]:
        raise failed[0].failure()
    return {each.job.stage: each.seconds for each in ended}


class _Process:
    """A job that has started. Unless `verbose`, its output is kept back, lest several mix theirs."""

    def __init__(self, job: Job, sharing: int, verbose: bool) -> None:
        """`sharing` is the number of jobs among which the cores are divided."""
        self.job, self.verbose, self.began = job, verbose, time.perf_counter()
        self.label = self.progress = job.label or job.stage
        self.lines = deque([""], maxlen=20)
        self.returncode, self.seconds = 0, 0.0

        environment = dict(os.environ, PYTHONPATH=_python_path())
        if sharing > 1:
            environment.setdefault("OMP_NUM_THREADS", str(max(1, usable_cores() // sharing)))
        if verbose:
            print(f"\n== python -m reasoning.{job.stage} {shlex.join(job.flags)}", flush=True)
            self.process = subprocess.Popen(job.command, env=environment, text=True)
        else:
            self.process = subprocess.Popen(
                job.command,
                env=environment | {WATCHED: "1"},
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
                errors="replace",
            )
        self.listener = Thread(target=self._listen)
        self.listener.start()

    def _listen(self) -> None:
        with self.process:
            for line in map(str.rstrip, self.process.stdout or ()):
                if bar := _PROGRESS_BAR.match(line):
                    part = f" of {bar[1]}" if bar[1] else ""
                    self.progress = f"{self.label}: {bar[2]}{part}, {bar[3]} left"
                elif line:
                    self.lines.append(line)
                    if _WORTH_SHOWING.match(line):
                        tqdm.write(line, sys.stderr)
        self.returncode, self.seconds = self.process.returncode, round(time.perf_counter() - self.began, 2)

    @property
    def has_ended(self) -> bool:
        return not self.listener.is_alive()

    @property
    def outcome(self) -> str:
        """Only the scripts that train know whether their run is up to date, and their last line says."""
        if _KEPT.match(self.lines[-1]):
            return self.lines[-1]
        return "up to date" if _UP_TO_DATE.match(self.lines[-1]) else f"{self.seconds:.0f} s"

    def stop(self) -> None:
        """A Ctrl-C in a terminal has reached the job too, and a second one could cut its saving short."""
        self.listener.join(timeout=2)
        if not self.has_ended:
            self.process.send_signal(signal.SIGINT)
        self.listener.join()

    def failure(self) -> BaseException:
        """A user's mistake keeps its one line, and a bug the end of its traceback."""
        if self.returncode == 130:
            return KeyboardInterrupt()
        if self.returncode < 0:
            return UserError(f"{self.label} was killed, perhaps for memory; free some, or give fewer --jobs")
        if self.verbose:  # it has said why
            return SystemExit(self.returncode)
        if self.lines[-1].startswith("error: "):
            return UserError(f"{self.label}: {self.lines[-1].removeprefix('error: ')}")
        return RuntimeError("\n".join([f"{self.job} failed:", *self.lines]))


def usable_cores() -> int:
    """Under Slurm or in a container, fewer than the machine has."""
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
