"""python reasoning/study.py                            one seed, in under an hour on two cores
python reasoning/study.py --seeds 1337 1338 1339     the study of the docs
python reasoning/study.py --dry-run                  the commands, for GNU parallel or Slurm

Does thinking help, does it extend to longer sums, does it save data, and is it used? Trains each variant
for equal steps, and a direct model for equal tokens too. It measures and compares them, and writes the
page. The same command resumes.
"""

import math
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, replace

from reasoning import adder_data
from reasoning.adder_data import DIRECT, SCRATCHPAD, kind
from reasoning.core.flags import count, flag, parse, random_seed, run_stage
from reasoning.core.plans import Recipe
from reasoning.core.results import Record, claim_result
from reasoning.core.workdir import Workdir, fingerprint
from reasoning.experiments import stages
from reasoning.experiments.runner import Job, print_groups, run_groups
from reasoning.tasks.task import Variant, count_tokens
from reasoning.train_adder import RECIPES


@dataclass(frozen=True, kw_only=True)
class Settings(stages.SizeSettings, stages.JobSettings):
    seeds: list[int] = flag([], random_seed, "SEED")
    """Repeat the study with each of these seeds, in place of --seed."""
    recipe: str = flag("steady", choices=RECIPES)
    """How to train. The recipe classic is that of the first tiny-adder experiment."""
    examples: int = flag(3000, count, "N")
    """How many sums the models with little data train on."""


@dataclass(kw_only=True)
class Result(Record):
    runs: dict[str, str]  # the fingerprint of each run's checkpoint


@dataclass(frozen=True)
class Arm:
    """One model of the study, which is trained once for each seed."""

    variant: str
    has_few_sums: bool = False  # only --examples of them, and half of --steps
    has_equal_tokens: bool = False  # as the scratchpad model, and so more than --steps
    is_forged: bool = False

    def steps(self, usual: int, recipe: Recipe) -> int:
        share = token_ratio(recipe) if self.has_equal_tokens else 0.5 if self.has_few_sums else 1
        return math.ceil(usual * share)


# The slowest come first, so that jobs side by side end at about the same time.
ARMS = {
    "scratchpad": Arm("scratchpad", is_forged=True),
    "direct-equal-tokens": Arm("direct", has_equal_tokens=True),
    "filler": Arm("filler"),
    "decoy": Arm("decoy", is_forged=True),
    "scratchpad-few": Arm("scratchpad", has_few_sums=True),
    "direct": Arm("direct"),
    "direct-few": Arm("direct", has_few_sums=True),
}


def token_ratio(recipe: Recipe) -> float:
    """How many times as many tokens a scratchpad model reads as a direct one, in the sums that it is fed.

    It takes the first of the usual training sums, and not data/, since --dry-run may come before that.
    """
    by_kind = defaultdict(list)
    for problem in adder_data.draw_splits(adder_data.Settings(train=20_000))["train"]:
        by_kind[kind(problem)].append(problem)

    def tokens(variant: Variant) -> float:
        """All sums of one kind have texts of one length, and the last token of a text is not fed."""
        return sum(
            recipe.emphasis.weight(sums) * (count_tokens(variant.text(sums[0])) - 1)
            for sums in by_kind.values()
        )

    return round(tokens(SCRATCHPAD) / tokens(DIRECT), 2)


def plan(
    settings: Settings, arms: Collection[str], steps: int, batch: int | None = None, tests: str = ""
) -> dict[str, list[Job]]:
    """The commands that train and measure these arms. With no `tests`, every forgery is tried."""
    training, measuring = [], []
    steps_of = {name: ARMS[name].steps(steps, RECIPES[settings.recipe]) for name in arms}
    for seed in settings.seeds:
        for name in arms:
            arm = ARMS[name]
            run = f"{name}-{settings.recipe}{f'-batch{batch}' if batch else ''}-{seed}"
            flags = {
                "variant": arm.variant,
                "recipe": settings.recipe,
                "steps": steps_of[name],
                "batch": batch,
                "examples": settings.examples if arm.has_few_sums else None,
                "layers": settings.layers,
                "width": settings.width,
            }
            training.append(stages.train(settings, run, seed, validate_every=200, **flags))
            measuring.append(stages.evaluate(settings, run, seed))
            if arm.is_forged:
                measuring.append(stages.forge(settings, run, seed, tests))
    return {"draw the sums": stages.draw_sums(settings), "train": training, "measure": measuring}


def main() -> None:
    settings = parse(Settings, __doc__)
    workdir, usual_steps = Workdir(settings.workdir), RECIPES[settings.recipe].steps_without_working
    seeds, steps = [*dict.fromkeys(settings.seeds or [settings.seed])], settings.steps or usual_steps
    settings = replace(settings, seeds=seeds, steps=steps)

    groups, page = plan(settings, ARMS, steps), {"write the page": [stages.write_page(settings)]}
    groups["compare"] = [stages.compare(settings), stages.weigh(settings, groups["train"][0].label, seeds[0])]
    if settings.dry_run:
        print_groups({**groups, **page}, settings.group)
        return

    usual = workdir.result("study", settings.recipe)
    claim_result(settings.out or usual)
    print(f"Seeds {', '.join(map(str, seeds))}; {settings.recipe} recipe; {steps:,} steps a model")
    run_groups(groups, settings.jobs)

    result = Result(runs={job.label: fingerprint(workdir.checkpoint(job.label)) for job in groups["train"]})
    full = {name: getattr(Settings, name) for name in ("examples", "layers", "width")}
    stages.save_fullest(usual, settings, result, full | {"steps": usual_steps})
    run_groups(page, settings.jobs)  # the page shows this command, so it comes last
    print(f"\nThe page, with every figure and its interval, is {workdir.report}")


if __name__ == "__main__":
    run_stage(main)
