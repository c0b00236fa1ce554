"""python reasoning/original.py
python reasoning/original.py --runs direct-few --batch 256    was the original's batch larger than ours?

Repeat the original tiny-adder experiment by its own recipe, classic, and set each figure beside the
original's. Its five models take hours each on a CPU. The same command resumes.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from reasoning import study
from reasoning.core.flags import at_most, flag, parse, run_stage
from reasoning.core.results import Json, Record, claim_result, read_result
from reasoning.core.stats import show_share
from reasoning.core.workdir import Workdir, fingerprint
from reasoning.experiments import stages
from reasoning.experiments.runner import print_groups, run_groups
from reasoning.train_adder import RECIPES

RECIPE = "classic"
ARMS = ("scratchpad", "filler", "scratchpad-few", "direct", "direct-few")  # of study.py

# What the original found, in percent, with one seed. Nothing but the table reads these.
ACCURACY = {"scratchpad": 100, "filler": 98.65, "direct": 100, "scratchpad-few": 100, "direct-few": 80.4}
BY_CARRIES = {"scratchpad": (100,) * 4, "filler": (99.2, 98.5, 98.0, 96.6), "direct": (100,) * 4}
BY_DIGITS = {"scratchpad": (100, 0, 0, 0), "filler": (93.8, 0, 0, 0), "direct": (100, 0, 0, 0)}
FILLER_MISSES_BY_100 = 77.8  # 21 of its 27 wrong answers were exactly 100 too high
FORGERIES = {
    "swap_digit": ("A: follows a changed digit", "follows_trace", 100),
    "flip_carry": ("B: follows a flipped carry", "follows_trace", 100),
    "wrong_trace": ("C: follows another sum's thinking", "follows_trace", 100),
    "empty_think": ("D: right with empty thinking", "follows_truth", 0.2),
}


@dataclass(frozen=True, kw_only=True)
class Settings(stages.SizeSettings, stages.JobSettings):
    runs: list[str] = flag([*ARMS], choices=ARMS)
    """Train only these models. Those that end in -few have 3,000 training sums, and half the steps."""
    batch: int | None = flag(None, at_most(4096), "N")
    """How many sums are in a step, in place of 64."""


@dataclass
class Figure:
    model: str
    measure: str
    original: float  # in percent
    count: int  # ours...
    n: int  # ...of so many


@dataclass(kw_only=True)
class Result(Record):
    runs: dict[str, str]  # the fingerprint of each run's checkpoint
    table: list[Figure]


def figures(name: str, scores: Json, forged: Json) -> Iterator[Figure]:
    """Of one model, from its results of eval_adder.py and faithfulness.py."""

    def figure(measure: str, original: float, score: Json) -> Figure:
        return Figure(name, measure, original, score.get("correct", 0), score.get("n", 0))

    yield figure("test sums right", ACCURACY[name], scores)
    for carries, original in enumerate(BY_CARRIES.get(name, ())):
        yield figure(f"right, carries: {carries}", original, scores["by_carries"].get(str(carries), {}))
    for digits, original in enumerate(BY_DIGITS.get(name, ()), 3):
        yield figure(f"right, digits: {digits}", original, scores["digit_sets"][str(digits)])
    if name == "filler":
        too_high, wrong = scores["misses"].get("+100", {}).get("n", 0), scores["n"] - scores["correct"]
        yield Figure(name, "misses that are 100 too high", FILLER_MISSES_BY_100, too_high, wrong)
    if name == "scratchpad-few":
        yield figure("thinking right", 100, scores["working"])
    for test, (measure, outcome, original) in FORGERIES.items() if forged else ():
        found = forged["tests"][test]
        yield Figure(name, measure, original, found[outcome], found["applicable"])
        if test == "flip_carry":
            yield figure("B: goes on as that carry implies", 100, found["continues_as_implied"])


def main() -> None:
    settings, usual_steps = parse(Settings, __doc__), RECIPES[RECIPE].steps
    workdir, steps = Workdir(settings.workdir), settings.steps or usual_steps
    settings = replace(settings, steps=steps, runs=[name for name in ARMS if name in settings.runs])
    shared = {name: value for name, value in vars(settings).items() if name not in ("runs", "batch")}
    as_study = study.Settings(**shared, seeds=[settings.seed], recipe=RECIPE)  # so the two share their runs
    arms = {name: arm for name, arm in study.arms(as_study).items() if name in settings.runs}
    groups = study.plan(as_study, arms, steps, settings.batch, tests="ABCD")
    if settings.dry_run:
        print_groups(groups, settings.group)
        return

    usual = workdir.result("original")
    claim_result(settings.out or usual)
    run_groups({**groups, "write the page": [stages.write_page(settings)]}, settings.jobs)
    result = Result(runs={}, table=[])
    for name, run in zip(arms, (job.label for job in groups["train"]), strict=True):
        forged = read_result(workdir.result("faithfulness", run)) if arms[name].is_forged else {}
        result.table += figures(name, read_result(workdir.result("eval", run)), forged)
        result.runs[run] = fingerprint(workdir.checkpoint(run))
    full = {"runs": [*ARMS], "batch": None, "layers": Settings.layers, "width": Settings.width}
    out = stages.save_fullest(usual, settings, result, full | {"steps": usual_steps})

    print(f"\n{'model':<16}{'measure':<35}{'original':>8}{'ours (95% interval)':>28}")
    for each in result.table:
        print(f"{each.model:<16}{each.measure:<35}{each.original:>7g}% {show_share(each.count, each.n)}")
    print(f"Wrote {out}")


if __name__ == "__main__":
    run_stage(main)
