"""python reasoning/sweep.py examples/parity.py --vary examples=100,300,1000 --seeds 1 2 3
python reasoning/sweep.py chase.py --vary hops=2,4,8 --vary layers=2,4 --variants scratchpad direct

How does accuracy depend on one or two settings? Train and score a run for each value, variant and seed, and
draw the curve in the report. A setting is a flag of train_adder.py, or a name to which a Python task file
assigns a value. If it is stopped, the same command resumes.
"""

import argparse
import ast
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import product
from math import prod
from pathlib import Path
from statistics import fmean, stdev

from reasoning.core.errors import UserError
from reasoning.core.flags import (
    BadFlag,
    at_most,
    between,
    count,
    flag,
    layer_width,
    parse,
    plain_name,
    random_seed,
    run_stage,
)
from reasoning.core.overwriting import Kind, head, require_ours
from reasoning.core.results import Json, Record, claim_result, read_result, result_path, save_result
from reasoning.core.stats import wilson
from reasoning.core.terminal import print_table, visible
from reasoning.core.user_code import assigned_by, running
from reasoning.core.workdir import Workdir, file_name, write_atomically
from reasoning.experiments import stages
from reasoning.experiments.runner import Groups, Job, print_groups, run_groups
from reasoning.served.thinking import digest
from reasoning.tasks.registry import TASKS, usual_run_name
from reasoning.tasks.task_file import code_fingerprint

from scipy.stats import t as student

MOST_RUNS = 500
FLAGS: dict[str, Callable[[str], float]] = {
    "examples": count,
    "layers": at_most(12),
    "width": layer_width,
    "steps": count,
    "batch": at_most(4096),
    "learning_rate": between(1e-9, 1),
}
_WRITTEN = "# Written by sweep.py"
_TASK_FILE = Kind("a task file", lambda path: head(path).startswith(_WRITTEN.encode()), "give another --name")


@dataclass(frozen=True, kw_only=True)
class Settings(stages.JobSettings):
    task: str = flag("", metavar="TASK", positional=True)
    """A task file, or a built-in task such as addition."""
    vary: list[str] = flag([], metavar="NAME=A,B", action="extend")
    """One or two settings, each with its values. The first lies along the figure's axis. NAME is examples,
    layers, width, steps, batch or learning-rate, or else a name in the task file. If that is one of those
    too, write task.NAME."""
    variants: list[str] = flag(["scratchpad", "direct"], plain_name, "NAME")
    """The variants to train. For a task file, each gets as many steps as the scratchpad, or else the first,
    needed at that point."""
    seeds: list[int] = flag([], random_seed, "SEED")
    """Train each run with each of these seeds, in place of --seed."""
    name: str | None = flag(None, plain_name, "NAME")
    """The name in the result's files. By default it is made of the task's and the settings'."""
    examples: int | None = flag(None, FLAGS["examples"], "N")
    """Keep only so many training problems. This and the next five flags hold for every run."""
    layers: int | None = flag(None, FLAGS["layers"], "N")
    """The model's depth."""
    width: int | None = flag(None, FLAGS["width"], "N")
    """The model's width."""
    steps: int | None = flag(None, FLAGS["steps"], "N")
    """How long each run trains."""
    batch: int | None = flag(None, FLAGS["batch"], "N")
    """How many texts are in a step."""
    learning_rate: float | None = flag(None, FLAGS["learning_rate"], "X")
    """The highest learning rate."""
    keep_fitting: bool = flag(False)
    """Leave out the problems of a task file that are too long for the model's context."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 1 <= len(self.vary) <= 2:
            raise BadFlag("give --vary one or two settings, as in --vary layers=1,2,4")
        if not (self.task in TASKS or Path(self.task).is_file()):
            raise BadFlag(f"there is no task and no file {self.task}; the tasks are {', '.join(TASKS)}")


@dataclass
class Axis:
    name: str
    values: Sequence[float | str | None]
    is_in_the_file: bool


def read_axis(typed: str, settings: Settings) -> Axis:
    given, _, listed = typed.partition("=")
    name, texts = given.strip(), [*dict.fromkeys(filter(None, map(str.strip, listed.split(","))))]
    if not texts:
        raise BadFlag(f"--vary {typed} has no values; write it as NAME=A,B,C")
    path, in_the_file = Path(settings.task), dict[str, ast.stmt]()
    if settings.task not in TASKS and path.suffix.lower() == ".py":
        with running(path, "reading it"):
            in_the_file = {n: each for each in ast.parse(path.read_bytes()).body for n in assigned_by(each)}
    if (own := name.removeprefix("task.")) in in_the_file and (own != name or name not in FLAGS):
        is_text = isinstance(getattr(getattr(in_the_file[own], "value", None), "value", None), str)
        values = (text if is_text else _literal(text) for text in texts)
        return Axis(name, [*dict.fromkeys(values)], is_in_the_file=True)

    name = {"depth": "layers"}.get(name, name.lstrip("-").replace("-", "_"))
    if name not in FLAGS:
        raise BadFlag(f"there is no setting {name!r}; there are {', '.join([*FLAGS, *sorted(in_the_file)])}")
    if getattr(settings, name):
        raise BadFlag(f"{name} is both varied and fixed by its own flag; leave one out")
    try:
        return Axis(name, sorted({*map(FLAGS[name], texts)}), is_in_the_file=False)
    except (ValueError, argparse.ArgumentTypeError) as error:
        raise BadFlag(f"in --vary {typed}, {error}") from None


def _literal(text: str) -> float | str | None:
    """A number, a truth value, None, or a word."""
    with suppress(ValueError, SyntaxError):
        is_constant = text.lower() in ("true", "false", "none")
        if isinstance(
            value := ast.literal_eval(text.title() if is_constant else text), int | float | str | None
        ):
            return value
    if not text.isidentifier():
        raise BadFlag(f"{text!r} is no value for --vary; give numbers, words, true or false")
    return text


# The runs. They are in a work folder of the sweep's own, in which every stage can be run by hand.


@dataclass
class Cell:
    values: Json  # of each axis
    variant: str
    runs: dict[int, str]  # by seed


def label_for(task: str, values: Json) -> str:
    """It is short enough for the name of a task, and differs where the values do."""
    whole = "-".join([task, *(f"{name}-{value}" for name, value in values.items())])
    plain = "".join(c if c.isascii() and (c.isalnum() or c == "_") else "-" for c in whole)
    return whole if plain == whole and len(whole) <= 40 else f"{plain[:33]}-{digest(whole)[:6]}"


def task_with(settings: Settings, values: Json, folder: Path) -> str:
    """A task file that is the user's own, but for these values."""
    if not values:
        return settings.task
    own, path = Path(settings.task), folder / f"{label_for(usual_run_name(settings.task, None), values)}.py"
    require_ours(path, _TASK_FILE)
    write_atomically(
        path,
        f"{_WRITTEN}, from a file whose code has the hash {code_fingerprint(own)}\n"
        "from pathlib import Path\n\nfrom reasoning.core.user_code import load\n\n"
        f"own = Path(__file__).parent / {os.path.relpath(own.resolve(), folder.resolve())!r}\n"
        f"globals().update(load(own, '_swept', {values!r}))\n",
    )
    return str(path)


def plan(settings: Settings, axes: Sequence[Axis], folder: Path) -> tuple[list[Cell], Groups]:
    inner, stem = replace(settings, workdir=folder), usual_run_name(settings.task, None)
    stem = settings.task if settings.task in TASKS else stem
    leader = "scratchpad" if "scratchpad" in settings.variants else settings.variants[0]
    cells, leading, following, scoring = [], list[Job](), list[Job](), []
    for point in product(*(axis.values for axis in axes)):
        values = {axis.name: value for axis, value in zip(axes, point, strict=True)}
        own = {a.name.removeprefix("task."): values[a.name] for a in axes if a.is_in_the_file}
        flags = {name: getattr(settings, name) for name in (*FLAGS, "keep_fitting")}
        flags |= {a.name: values[a.name] for a in axes if not a.is_in_the_file}
        flags["task"], label = task_with(settings, own, folder), label_for(stem, values)
        for variant in settings.variants:
            cells.append(
                Cell(values, variant, {seed: f"{label}-{variant}-{seed}" for seed in settings.seeds})
            )
            follows = variant != leader and not (flags["steps"] or settings.task in TASKS)
            for seed, run in cells[-1].runs.items():
                led_by = f"{label}-{leader}-{seed}" if follows else None
                job = stages.train(inner, run, seed, **flags, variant=variant, steps_of=led_by)
                (following if follows else leading).append(job)
                scoring.append(stages.evaluate(inner, run, seed))
    data = stages.draw_sums(inner) if settings.task == "addition" else []
    return cells, {
        "data": data,
        "train": leading,
        "train the other variants for as long": following,
        "measure": scoring,
    }


# The curve


@dataclass(kw_only=True)
class Point:
    values: Json
    variant: str
    accuracy: float  # the mean over the seeds
    interval: tuple[float, float]
    by_seed: list[float]
    n: int  # test problems of each run
    steps: list[int]
    runs: list[str]


@dataclass(kw_only=True)
class Result(Record):
    name: str
    task: str
    varied: list[str]
    folder: str  # the work folder of its runs, from this one
    points: list[Point]
    verdict: str = ""

    def __post_init__(self) -> None:
        if not self.points or any([*each.values] != self.varied for each in self.points):
            raise ValueError("no points, or points of other settings")


def verdict_on(points: Sequence[Point]) -> str:
    """It only describes: where each variant does worst and best."""

    def at(point: Point) -> str:
        values = " and ".join(f"{name} {value}" for name, value in point.values.items())
        return f"{point.accuracy:.1%} at {values}"

    said = []
    for variant in dict.fromkeys(each.variant for each in points):
        own = sorted((each for each in points if each.variant == variant), key=lambda each: each.accuracy)
        worst, best = own[0], own[-1]
        if worst.accuracy == best.accuracy:
            said.append(f"The {variant} model gets {best.accuracy:.1%} right at every point.")
        else:
            overlap = ", but the intervals overlap" * (worst.interval[1] >= best.interval[0])
            said.append(f"The {variant} model's accuracy goes from {at(worst)} to {at(best)}{overlap}.")
    return " ".join(said)


def interval_of(accuracies: Sequence[float], n: int) -> tuple[float, float]:
    """The seeds share their test problems, so it is at least Wilson's for one run. With several seeds, it is
    widened to hold Student's interval of their mean, which allows for the luck of training.
    """
    mean, seeds = fmean(accuracies), len(accuracies)
    half = float(student.ppf(0.975, seeds - 1)) * stdev(accuracies) / seeds**0.5 if seeds > 1 else 0
    low, high = wilson(mean * n, n)
    return round(max(0, min(low, mean - half)), 6), round(min(1, max(high, mean + half)), 6)


def rows_of(cell: Cell, folder: Workdir) -> list[Json]:
    """One for each run."""
    rows = []
    for seed, run in cell.runs.items():
        trained, scored = (read_result(folder.result(stage, run)) for stage in ("train", "eval"))
        row = {"run": run, "variant": cell.variant, "seed": seed}
        row |= {name: trained["plan"][name] for name in ("layers", "width", "examples")}
        row |= {name: trained.get(name) for name in ("steps", "tokens", "ended")}
        row |= {name: scored[name] for name in ("correct", "n", "accuracy")}
        rows.append(
            row | {f"task.{n}" if n in row and n not in FLAGS else n: v for n, v in cell.values.items()}
        )
    return rows


def point_of(cell: Cell, rows: Sequence[Json]) -> Point:
    by_seed, n = [row["accuracy"] for row in rows], rows[0]["n"]
    return Point(
        values=cell.values, variant=cell.variant, accuracy=fmean(by_seed), interval=interval_of(by_seed, n),
        by_seed=by_seed, n=n, steps=[row["steps"] for row in rows], runs=[*cell.runs.values()],
    )  # fmt: skip


def print_points(result: Result, seeds: int) -> None:
    lines = [
        [
            *map(str, each.values.values()),
            each.variant,
            f"{each.accuracy:.1%} ({100 * each.interval[0]:.1f} to {100 * each.interval[1]:.1f})",
            ", ".join(f"{steps:,}" for steps in each.steps),
        ]
        for each in result.points
    ]
    print_table([*result.varied, "variant", "right (95% interval)", "training steps"], lines)
    print(visible(result.verdict))
    if seeds == 1:
        print("With one seed, an interval leaves out the luck of training; give --seeds several.")


def main() -> None:
    settings = parse(Settings, __doc__)
    seeds, variants = [*dict.fromkeys(settings.seeds or [settings.seed])], [*dict.fromkeys(settings.variants)]
    settings = replace(settings, seeds=seeds, variants=variants)
    axes = [read_axis(typed, settings) for typed in settings.vary]
    if len(varied := [*dict.fromkeys(axis.name for axis in axes)]) < len(axes):
        raise BadFlag(f"{varied[0]} is varied twice; give all its values at once")
    if (runs := prod(len(axis.values) for axis in axes) * len(seeds) * len(variants)) > MOST_RUNS:
        raise UserError(f"that makes {runs:,} runs, and a sweep has at most {MOST_RUNS}; give fewer values")

    task = settings.task if settings.task in TASKS else usual_run_name(settings.task, None)
    name, workdir = settings.name or file_name("-".join([task, *varied])), Workdir(settings.workdir)
    fixed = {flag: getattr(settings, flag) for flag in FLAGS}
    folder = Path("sweeps", name + f"-{digest(fixed)[:6]}" * any(fixed.values()))
    asked = {
        "task": task,
        "values": {axis.name: axis.values for axis in axes},
        "variants": variants,
        "seeds": seeds,
    }
    out = settings.out or result_path(workdir.result("sweep", name), asked | fixed)
    claim_result(out, Path(settings.task), rows=True)
    cells, groups = plan(settings, axes, workdir.root / folder)
    if settings.dry_run:  # the curve is made in this process, so this command must follow those
        return print_groups(groups, settings.group)

    run_groups(groups, settings.jobs)
    rows = [rows_of(cell, Workdir(workdir.root / folder)) for cell in cells]
    points = [*map(point_of, cells, rows)]
    result = Result(
        name=name,
        task=task,
        varied=varied,
        folder=str(folder),
        points=points,
        verdict=verdict_on(points),
        asked=asked | fixed,
    )
    save_result(out, settings, result, [row for own in rows for row in own])
    run_groups({"write up": [stages.write_page(settings)]}, settings.jobs)
    print("\n== Summary")
    print_points(result, len(seeds))
    print(f"Wrote {out}. The curve is in {workdir.report}, and the runs are in {workdir.root / folder}")


if __name__ == "__main__":
    run_stage(main)
