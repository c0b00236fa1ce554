"""python reasoning/study.py                            one seed, in under an hour on two cores
python reasoning/study.py --seeds 1337 1338 1339     the study of the docs
python reasoning/study.py --dry-run                  the commands, for GNU parallel or Slurm

Does working help, does it extend to longer sums, does it save data, and is it used? Trains each variant
for equal steps, measures and compares them, and writes the page. The same command resumes.
"""

import argparse
from dataclasses import dataclass
from functools import partial

from reasoning import cli
from reasoning.jobs import Job, run_side_by_side
from reasoning.lm.recipes import RECIPES
from reasoning.results import describes, read_result, write_result
from reasoning.tasks.dataset import inspect_data
from reasoning.tasks.tampering import TAMPERINGS
from reasoning.tasks.variants import VARIANTS
from reasoning.workdir import Workdir, fingerprint, require_writable


@dataclass(frozen=True)
class Arm:
    """One model of the study. With little data it gets only the first few sums, and half the steps."""

    variant: str
    little_data: bool = False

    def run(self, recipe: str, seed: int) -> str:
        return f"{self.variant}{'-few' if self.little_data else ''}-{recipe}-{seed}"


# The slowest come first, so that jobs side by side end at about the same time.
ARMS = (
    Arm("scratchpad"),
    Arm("filler"),
    Arm("decoy"),
    Arm("scratchpad", little_data=True),
    Arm("direct"),
    Arm("direct", little_data=True),
)


def parse_args() -> argparse.Namespace:
    parser = cli.Parser(__doc__)
    parser.add_device_flag()
    parser.add_shape_flags()
    add = parser.add_argument
    add("--seeds", type=cli.seed, nargs="+", metavar="SEED", help="repeat with each (default: --seed)")
    add("--recipe", choices=RECIPES, default="steady", help="classic is the original's (default: steady)")
    add("--steps", type=cli.count, metavar="N", help="for each model at full data (default: the recipe's)")
    add("--examples", type=cli.count, default=3000, metavar="N", help="for little data (default: 3000)")
    add("--jobs", type=cli.count, default=2, metavar="N", help="commands side by side (default: 2)")
    add("--keep-old", action="store_true", help="rename runs that were made another way, and train anew")
    add("--dry-run", action="store_true", help="print the commands, in groups of independent ones")
    add("--group", type=int, choices=range(1, 6), metavar="N", help="with --dry-run: only this group")
    args = parser.parse()
    if args.group and not args.dry_run:
        parser.error("--group goes with --dry-run")
    args.seeds = list(dict.fromkeys(args.seeds or [args.seed]))
    args.steps = args.steps or RECIPES[args.recipe].steps_without_working
    return args


def main() -> None:
    args = parse_args()
    workdir = Workdir(args.workdir)
    groups = plan_study(workdir, args)
    if args.dry_run:
        print_groups(groups, args.group)
        return

    out = args.out or workdir.result("study", args.recipe)
    require_writable(out)
    print(f"Seeds {', '.join(map(str, args.seeds))}; {args.recipe} recipe; {args.steps:,} steps a model")
    *work, page = groups.items()
    for title, jobs in work:
        run_group(title, jobs, args.jobs)
    runs = [arm.run(args.recipe, seed) for seed in args.seeds for arm in ARMS]
    write_result(out, args, runs={run: fingerprint(workdir.checkpoint(run)) for run in runs})
    run_group(*page, args.jobs)


def run_group(title: str, jobs: list[Job], at_once: int) -> None:
    print(f"\n== {title}", flush=True)
    run_side_by_side(jobs, at_once)


def plan_study(workdir: Workdir, args: argparse.Namespace) -> dict[str, list[Job]]:
    """The jobs, in groups. Each needs only what the groups before it made."""
    here = ["--workdir", workdir.root]
    whole, remake = inspect_data(workdir)
    training, measuring = [], []
    for seed in args.seeds:
        for arm in ARMS:
            run = arm.run(args.recipe, seed)
            flags = [*here, "--run", run, "--seed", seed, "--device", args.device]
            training.append(Job(run, "train_adder", [*flags, *training_flags(arm, args)]))
            measuring.append(Job(run, "eval_adder", flags, partial(is_evaluated, workdir, run)))
            if VARIANTS[arm.variant].shows_working and not arm.little_data:
                measuring.append(Job(run, "faithfulness", flags, partial(is_tampered, workdir, run, seed)))

    first = ARMS[0].run(args.recipe, args.seeds[0])
    return {
        "draw the sums": [] if whole else [Job("data", "adder_data", [*here, *remake])],
        "train": training,
        "measure": measuring,
        "compare": [
            Job("paired tests", "compare", here),
            Job("sampling tree", "sampling_tree", [*here, "--run", first, "--device", args.device]),
        ],
        "write the page": [Job("page", "report", here)],
    }


def training_flags(arm: Arm, args: argparse.Namespace) -> list[object]:
    length = [-(-args.steps // 2), "--examples", args.examples] if arm.little_data else [args.steps]
    return [
        *("--variant", arm.variant, "--recipe", args.recipe, "--steps", *length),
        *("--layers", args.layers, "--width", args.width, "--validate-every", 200),
        *(["--keep-old"] if args.keep_old else []),
    ]


def is_evaluated(workdir: Workdir, run: str) -> bool:
    return describes(workdir.result("eval", run), checkpoint=fingerprint(workdir.checkpoint(run)), set="test")


def is_tampered(workdir: Workdir, run: str, seed: int) -> bool:
    path = workdir.result("faithfulness", run)
    current = describes(path, checkpoint=fingerprint(workdir.checkpoint(run)), seed=seed)
    return current and len(read_result(path).get("tests", ())) == len(TAMPERINGS)


def print_groups(groups: dict[str, list[Job]], only: int | None) -> None:
    """One group comes bare, one command a line. All of them together make a shell script."""
    for number, (title, jobs) in enumerate(groups.items(), 1):
        if only is None:
            print(f"# Group {number}: {title}{'' if jobs else ' (done)'}", *jobs, "", sep="\n")
        elif only == number and jobs:
            print(*jobs, sep="\n")


if __name__ == "__main__":
    cli.run(main)
