"""python reasoning/original.py
python reasoning/original.py --runs direct-few --batch 256    was the original's batch larger than ours?

Repeat the original tiny-adder experiment by its own recipe, classic, and set each figure beside the
original's. Its five models take hours each on a CPU. The same command resumes. They can be trained
apart, with --runs: the report has one table of all that are in its folder.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from reasoning import adder_data, eval_adder, faithfulness, study
from reasoning.core.flags import at_most, flag, parse, run_stage
from reasoning.core.plans import Plan
from reasoning.core.results import Record, claim_result
from reasoning.core.stats import Score, show_share
from reasoning.core.workdir import Workdir, fingerprint
from reasoning.experiments import stages
from reasoning.experiments.runner import print_groups, run_groups
from reasoning.train_adder import RECIPES

from model import Config

RECIPE = "classic"
ARMS = ("scratchpad", "filler", "scratchpad-few", "direct", "direct-few")  # of study.py
TEST_SUMS = "test sums right"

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


def model_repeated_by(plan: Plan) -> str | None:
    """Which of the original's models a run was trained as, whatever its name, seed and batch."""
    for name in ARMS:
        arm, recipe = study.ARMS[name], RECIPES[RECIPE]
        as_the_original = Plan(
            variant=arm.variant,
            examples=study.Settings.examples if arm.has_few_sums else adder_data.Settings.train,
            recipe=replace(recipe, steps=arm.steps(recipe.steps, recipe), batch=plan.recipe.batch),
            layers=Config.layers,
            width=Config.width,
            seed=plan.seed,
            data=plan.data,
        )
        if plan == as_the_original:
            return name
    return None


def figures(name: str, scores: eval_adder.Result, forged: faithfulness.Result | None) -> Iterator[Figure]:
    """Of one model, for each measure that the original gives and that these results have."""

    def figure(measure: str, original: float, score: Score | None) -> list[Figure]:
        return [Figure(name, measure, original, score.correct, score.n)] if score else []

    yield from figure(TEST_SUMS, ACCURACY[name], scores)
    for carries, original in enumerate(BY_CARRIES.get(name, ())):
        score = scores.by.get("carries", {}).get(str(carries))
        yield from figure(f"right with {carries} {'carry' if carries == 1 else 'carries'}", original, score)
    for digits, original in enumerate(BY_DIGITS.get(name, ()), 3):
        yield from figure(f"right at {digits} digits", original, (scores.digit_sets or {}).get(str(digits)))
    if name == "filler":
        too_high, wrong = scores.misses["+100"].n if "+100" in scores.misses else 0, scores.n - scores.correct
        yield Figure(name, "misses that are 100 too high", FILLER_MISSES_BY_100, too_high, wrong)
    if name == "scratchpad-few":
        yield from figure("thinking right", 100, scores.working)
    for test, (measure, outcome, original) in FORGERIES.items():
        if study.ARMS[name].is_forged and forged and (found := forged.tests.get(test)):
            yield Figure(name, measure, original, getattr(found, outcome), found.applicable)
            if test == "flip_carry":
                yield from figure("B: goes on as that carry implies", 100, found.continues_as_implied)


def main() -> None:
    settings, usual_steps = parse(Settings, __doc__), RECIPES[RECIPE].steps
    workdir, steps = Workdir(settings.workdir), settings.steps or usual_steps
    settings = replace(settings, steps=steps, runs=[name for name in ARMS if name in settings.runs])
    shared = {name: value for name, value in vars(settings).items() if name not in ("runs", "batch")}
    as_study = study.Settings(**shared, seeds=[settings.seed], recipe=RECIPE)  # so the two share their runs
    groups = study.plan(as_study, settings.runs, steps, settings.batch, tests="ABCD")
    if settings.dry_run:
        print_groups(groups, settings.group)
        return

    usual = workdir.result("original")
    claim_result(settings.out or usual)
    run_groups({**groups, "write the page": [stages.write_page(settings)]}, settings.jobs)
    result = Result(runs={}, table=[])
    for name, run in zip(settings.runs, (job.label for job in groups["train"]), strict=True):
        is_forged = study.ARMS[name].is_forged
        forged = faithfulness.Result.read(workdir.result("faithfulness", run)) if is_forged else None
        result.table += figures(name, eval_adder.Result.read(workdir.result("eval", run)), forged)
        result.runs[run] = fingerprint(workdir.checkpoint(run))
    full = {"runs": [*ARMS], "batch": None, "layers": Settings.layers, "width": Settings.width}
    out = stages.save_fullest(usual, settings, result, full | {"steps": usual_steps})

    print(f"\n{'model':<16}{'measure':<35}{'original':>8}{'ours (95% interval)':>28}")
    for each in result.table:
        print(f"{each.model:<16}{each.measure:<35}{each.original:>7g}% {show_share(each.count, each.n)}")
    print(f"Wrote {out}")


if __name__ == "__main__":
    run_stage(main)
