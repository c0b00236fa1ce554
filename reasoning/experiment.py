"""python reasoning/experiment.py recheck     does budget forcing find an effect that was planted?
python reasoning/experiment.py extend      sums longer than any in training
python reasoning/experiment.py thirty      thirty digits from three, by self-teaching
python reasoning/experiment.py long        sums of up to twelve digits, for Ollama
python reasoning/experiment.py multiply    a task on which thinking pays
python reasoning/experiment.py curve       accuracy against the number of examples
python reasoning/experiment.py emerge      reward makes a model think
python reasoning/experiment.py cheat       punish what a monitor sees, and the cheating goes out of sight
python reasoning/experiment.py cipher      ban a digit, and the model invents a symbol for it
python reasoning/experiment.py ladder      the same, for one digit after another
python reasoning/experiment.py parity.py   your own task file, in all four variants

Each trains its models through the ordinary stages, measures them and writes the report. The same command
resumes. For all but a file, `make NAME` is the same. Its models and measurements stand in
experiments/NAME_experiment.py.
"""

import time
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

from reasoning.core.flags import (
    DEFAULT_SEED,
    BadFlag,
    at_most,
    count,
    flag,
    layer_width,
    parse,
    plain_name,
    random_seed,
    run_stage,
)
from reasoning.core.results import Json, Record, claim_result, read_result, reading
from reasoning.core.stats import show_share
from reasoning.core.terminal import visible
from reasoning.core.workdir import Workdir, fingerprint
from reasoning.experiments import stages
from reasoning.experiments.catalogue import EXPERIMENTS
from reasoning.experiments.design import Experiment, grid, seeded
from reasoning.experiments.rewarding import (
    Rewarded,
    RewardedRun,
    RewardExperiment,
    RewardResult,
    SeedRuns,
    latest,
)
from reasoning.experiments.runner import Groups, Job, print_groups, run_groups
from reasoning.tasks.registry import TASKS, shows_steps, usual_run_name

AS_LONG, SELF_TEACH = "train the other variants for as long", "let each teach itself"
SIZES = ("variants", "examples", "steps", "reward_steps", "layers", "width")  # what a quick look may change


@dataclass(frozen=True, kw_only=True)
class Settings(stages.SizeSettings, stages.JobSettings):
    task: str = flag("", metavar="EXPERIMENT", positional=True)
    """One of the experiments above, or a task file."""
    layers: int | None = flag(None, at_most(12), "N")
    """How many layers each model has. By default it is 6, for thirty 2, and for a task file 3."""
    width: int | None = flag(None, layer_width, "N")
    """How wide each model is. By default it is 384, and for thirty or a task file usually 96."""
    seeds: list[int] = flag([], random_seed, "SEED")
    """Repeat the experiment with each of these seeds, in place of --seed."""
    variants: list[str] | None = flag(None, plain_name, "NAME", nargs="+")
    """Train these variants of the task, in place of the usual ones."""
    examples: list[int] | None = flag(None, count, "N", nargs="+")
    """Train on sets of these sizes, in place of the usual ones."""
    reward_steps: int | None = flag(None, count, "N")
    """How long each run of reward lasts. By default, each has its own length."""
    keep_fitting: bool = flag(False)
    """Leave out the problems of a task file that are too long for the model's context."""


@dataclass(kw_only=True)
class Result(Record):
    """Of an experiment without reward, whose findings are the results of its stages. See `RewardResult`."""

    runs: dict[str, str]  # the fingerprint of each run's checkpoint


def choose(settings: Settings) -> Experiment:
    name = settings.task
    if name in EXPERIMENTS:
        experiment = EXPERIMENTS[name]
    elif Path(name).is_file():
        every_variant = grid(["scratchpad", "filler", "decoy", "direct"])
        experiment = Experiment(task=name, conditions=every_variant, forgery=stages.forge, is_compared=True)
    else:
        raise BadFlag(f"there is no experiment and no file {name}; there are {', '.join(EXPERIMENTS)}")

    has_reward = isinstance(experiment, RewardExperiment)
    if settings.reward_steps and not has_reward:
        raise BadFlag(f"{name} has no reward, so leave out --reward-steps")
    if not (settings.variants or settings.examples):
        return experiment
    if has_reward:
        raise BadFlag(f"{name} has fixed texts, and takes neither --variants nor --examples")
    variants = settings.variants or experiment.variants
    if (task := TASKS.get(experiment.task)) and (unknown := {*variants} - {*task.variants}):
        raise BadFlag(f"{name} has no variant {min(unknown)}; it has {', '.join(task.variants)}")
    return replace(experiment, conditions=grid(variants, settings.examples or experiment.examples))


# Training on texts, and measuring


def plan(experiment: Experiment, settings: Settings) -> Groups:
    """Train a run for each condition and seed, and then measure each.

    A task file's scratchpad trains first, for as long as it needs, and the other variants get as many steps.
    """
    training, following, teaching, measuring = [], list[Job](), [], []
    leader = "scratchpad" if "scratchpad" in experiment.variants else experiment.variants[0]
    for seed in settings.seeds:
        for condition in experiment.conditions:
            task = condition.task or experiment.task
            run = condition.run_name(task, seed)
            flags = {
                "task": task,
                "variant": condition.variant,
                "recipe": condition.recipe or experiment.recipe,
                "steps": settings.steps,
                "examples": condition.examples,
                "layers": settings.layers,
                "width": settings.width,
                "validate_every": experiment.validate_every,
                "validate_on": 64,
                "keep_fitting": settings.keep_fitting,
            }
            if task in TASKS or settings.steps or condition.variant == leader:
                training.append(stages.train(settings, run, seed, **flags))
            else:
                led_by = replace(condition, variant=leader).run_name(task, seed)
                following.append(stages.train(settings, run, seed, **flags, steps_of=led_by))
            if experiment.start_mark:  # the first seed's run has the plain name, whichever seed that is
                parent, run = run, condition.run_name(task, DEFAULT_SEED).replace(experiment.start_mark, "")
                run += f"-{seed}" * (seed != settings.seeds[0])
                teaching.append(stages.self_teach(settings, run, seed, parent, steps=settings.steps))
            measuring += [measurement(settings, run, seed) for measurement in experiment.measurements]
            if experiment.forgery and shows_steps(task, condition.variant):
                measuring.append(experiment.forgery(settings, run, seed))
    between = {title: jobs for title, jobs in ((AS_LONG, following), (SELF_TEACH, teaching)) if jobs}
    return {"train": training, **between, "measure": measuring}


def train_and_measure(experiment: Experiment, settings: Settings) -> None:
    workdir, groups = Workdir(settings.workdir), {**plan(experiment, settings)}
    runs = [job.label for job in groups.get(SELF_TEACH) or (*groups["train"], *groups.get(AS_LONG, ()))]
    if experiment.is_compared and len(experiment.variants) > 1:
        groups["compare"] = [stages.compare(settings)]
    served_as = experiment.is_served and TASKS[experiment.task].model_name(runs[0])
    exports = [stages.export(settings, runs[0], served_as)] if served_as else []
    groups["write up"] = [*exports, stages.write_page(settings)]
    if settings.dry_run:
        print_groups(groups, settings.group)
        return

    name = settings.task if settings.task in EXPERIMENTS else usual_run_name(settings.task, None)
    claim_result(settings.out or workdir.result("experiment", name), Path(settings.task))
    run_groups(groups, settings.jobs)
    result = Result(runs={run: fingerprint(workdir.checkpoint(run)) for run in runs})
    save(workdir.result("experiment", name), settings, result)

    print("\n== Summary")
    measured_by = {job.stage for job in groups["measure"]}
    for run in runs:
        if "eval_adder" in measured_by:
            print_scores(read_result(workdir.result("eval", run)))
        if "budget_forcing" in measured_by:
            print(f"{run}: {visible(read_result(latest(workdir.result('forcing', run)))['verdict'])}")
    print(f"\nThe page, with every figure and its interval, is {workdir.report}")
    if served_as:
        advice = stages.register(workdir, served_as)
        trial = f'ollama run {served_as} "{TASKS[experiment.task].example}"'
        print(f"{advice}\nAfter that:" if advice else "To try it:", trial)


def print_scores(evaluation: Json) -> None:
    scores = {evaluation["run"]: evaluation}
    if fresh := evaluation.get("fresh"):
        scores["  on fresh sums"] = fresh
    if sets := evaluation.get("sets"):
        lowest = min(sets, key=lambda name: sets[name]["accuracy"])
        scores[f"  its lowest set, {visible(lowest)}"] = sets[lowest]
    for label, score in scores.items():
        print(f"{label:<36}{show_share(score['correct'], score['n'])}")


# Reward


def rounds(experiment: RewardExperiment) -> dict[str, list[Rewarded]]:
    """By title. A run is in the round after its parent's."""
    number, found = dict[str, int](), defaultdict(list)
    for each in experiment.rewarded:
        number[each.run] = number.get(each.parent, 0) + 1
        found[f"reward, round {number[each.run]}"].append(each)
    return found


def reward_job(run: Rewarded, seed: int, settings: Settings) -> Job:
    name, parent = seeded(run.run, seed), seeded(run.parent, seed)
    reference = seeded(run.reference, seed) if run.reference else None
    steps = settings.reward_steps or run.steps
    return stages.reward(settings, name, seed, parent, *run.flags.split(), steps=steps, reference=reference)


def pretrain_and_reward(experiment: RewardExperiment, settings: Settings) -> None:
    """The conclusion is drawn in this process. So this command must follow those that --dry-run prints."""
    workdir, seeds = Workdir(settings.workdir), settings.seeds
    pretraining = plan(experiment, settings)["train"]
    measuring = [
        measurement(settings, seeded(each.run, seed), seed)
        for each in experiment.rewarded
        for seed in seeds
        for measurement in each.measurements
    ]
    if settings.dry_run:
        groups = {"train": pretraining}
        for title, runs in rounds(experiment).items():
            groups[title] = [reward_job(each, seed, settings) for each in runs for seed in seeds]
        print_groups(groups | ({"measure": measuring} if measuring else {}), settings.group)
        return

    claim_result(settings.out or workdir.result(settings.task))
    began = time.perf_counter()
    run_groups({"pretrain": pretraining}, settings.jobs)
    pretrained = time.perf_counter()

    rewarded: dict[int, dict[str, RewardedRun]] = {seed: {} for seed in seeds}
    reached: dict[tuple[str, int], float] = defaultdict(float)  # each run's last validation accuracy
    for title, runs in rounds(experiment).items():
        due = [(each, seed) for each in runs for seed in seeds if reached[each.parent, seed] >= each.needs]
        run_groups({title: [reward_job(each, seed, settings) for each, seed in due]}, settings.jobs)
        for each, seed in due:
            with reading(path := workdir.result("train", seeded(each.run, seed))):
                training = read_result(path)
                rewarded[seed][each.run] = RewardedRun.of(training)
                reached[each.run, seed] = training["curve"][-1]["validation_accuracy"]
    run_groups({"measure": measuring}, settings.jobs)

    result = conclude(
        experiment, [SeedRuns(workdir, seed, settings.device, rewarded[seed]) for seed in seeds]
    )
    result.seconds = {
        "pretraining": round(pretrained - began),
        "after": round(time.perf_counter() - pretrained),
    }
    out = save(workdir.result(settings.task), settings, result)
    run_groups({"write up": [stages.write_page(settings)]}, settings.jobs)
    print("\n== Summary", *map(visible, result.findings), result.caveat, f"Wrote {out}", sep="\n")


def conclude(experiment: RewardExperiment, seeds: list[SeedRuns]) -> RewardResult:
    found = {str(each.seed): experiment.conclude(each) for each in seeds}
    result = RewardResult(
        seeds={seed: each.shares for seed, each in found.items()},
        code={seed: each.code for seed, each in found.items() if each.code is not None} or None,
        instruments={seed: each.instruments for seed, each in found.items() if each.instruments} or None,
        runs={str(each.seed): {**each.runs} for each in seeds},
    )
    return replace(result, findings=experiment.part.findings(result), caveat=experiment.part.caveat)


def save(usual: Path, settings: Settings, result: Record) -> Path:
    full = with_shape(Settings(task=settings.task))
    return stages.save_fullest(usual, settings, result, {name: getattr(full, name) for name in SIZES})


def with_shape(settings: Settings) -> Settings:
    """A task file chooses its own."""
    if settings.task not in EXPERIMENTS:
        return settings
    usual = replace(stages.SizeSettings(), **TASKS[EXPERIMENTS[settings.task].task].shape())  # type: ignore[arg-type]
    return replace(settings, layers=settings.layers or usual.layers, width=settings.width or usual.width)


def main() -> None:
    settings = with_shape(parse(Settings, __doc__))
    settings = replace(settings, seeds=[*dict.fromkeys(settings.seeds or [settings.seed])])
    experiment = choose(settings)
    if isinstance(experiment, RewardExperiment):
        pretrain_and_reward(experiment, settings)
    else:
        train_and_measure(experiment, settings)


if __name__ == "__main__":
    run_stage(main)
