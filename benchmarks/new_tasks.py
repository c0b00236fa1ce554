"""python -m benchmarks.new_tasks
python -m benchmarks.new_tasks --tasks chase --flags="--recipe waves"

Does a task learn with no flags? Train and score the scratchpad of each file in benchmarks/tasks/. The
optimiser, rates, shape and initial weights were chosen on the first seven, and not on the last two.
"""

import shlex
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from reasoning.core.flags import count, flag, parse, run_stage
from reasoning.core.results import read_result
from reasoning.core.terminal import print_table
from reasoning.core.workdir import Workdir
from reasoning.experiments.runner import Job, as_flags, run_groups

from benchmarks.common import BenchmarkSettings, save

TASKS = ("table", "chase", "variables", "reverse", "sort", "cups", "walk", "stack", "family")


@dataclass(frozen=True, kw_only=True)
class Settings(BenchmarkSettings):
    tasks: list[str] = flag([*TASKS], choices=TASKS)
    """The tasks to train."""
    flags: str = flag("", metavar="TEXT")
    """Flags for train_adder.py, with which to try other settings."""
    jobs: int = flag(2, count, "N")
    """How many train side by side."""


def main() -> None:
    settings = parse(Settings, __doc__)
    out, found = settings.claim("new_tasks"), []
    with TemporaryDirectory() as folder:
        training, scoring = [], []
        for name in settings.tasks:
            shared = as_flags(workdir=folder, run=name, device=settings.device, precision=settings.precision)
            own = as_flags(task=Path(__file__).parent / "tasks" / f"{name}.py", seed=settings.seed)
            training.append(Job("train_adder", [*shared, *own, *shlex.split(settings.flags)], name))
            scoring.append(Job("eval_adder", shared, name))
        run_groups({"train": training, "score": scoring}, settings.jobs)
        for name in settings.tasks:
            trained, scored = (read_result(Workdir(Path(folder)).result(s, name)) for s in ("train", "eval"))
            found.append({"task": name} | {key: trained.get(key) for key in ("steps", "ended", "seconds")})
            found[-1] |= {key: scored[key] for key in ("correct", "n")}
    save(out, settings, tasks=found)
    print_table([*found[0]], [[*map(str, each.values())] for each in found])
    print(f"Wrote {out}")


if __name__ == "__main__":
    run_stage(main)
