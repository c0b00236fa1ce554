"""The results that the report shows, sorted into runs, and the runs into what each section shows."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property

from reasoning import (
    adder_data,
    audit,
    budget_forcing,
    compare,
    eval_adder,
    faithfulness,
    look_inside,
    original,
    real_model,
    record_chat,
    sampling_tree,
    self_correction,
    self_teach,
    served_faithfulness,
    step_by_step,
    study,
    sweep,
    to_gguf_adder,
    train_adder,
    train_rl,
    train_text,
    tune_budget,
)
from reasoning.adder_data import VARIANTS
from reasoning.compare import Pair
from reasoning.core.plans import has_equal_tokens
from reasoning.core.results import Json
from reasoning.core.workdir import file_name
from reasoning.eval_adder import SetScore
from reasoning.experiments import catalogue
from reasoning.experiments.rewarding import RewardedRun, RewardResult
from reasoning.faithfulness import Outcomes, Tally
from reasoning.hints import Result as HintsResult
from reasoning.page.phrases import Count, Counted, mean
from reasoning.page.sections import RewardSection, Section
from reasoning.served.cap_check import Verified
from reasoning.tasks.registry import DEFAULT_TASK, TASKS
from reasoning.testbench import Result as BenchResult


@dataclass
class RunResults:
    name: str
    variant: str
    checkpoint: str
    task: str
    task_file: str | None  # None: the task is built in
    data: str  # the fingerprint of its problems
    training: train_adder.Result | None = None
    setting: str = ""  # equal for runs whose training differs only in variant and seed
    examples: int | None = None  # that it was trained on. None: all that there are
    machine: str = ""
    repeats: str | None = None  # the model of the original experiment that it was trained as, if any
    reward: train_rl.Result | None = None  # in place of `training`...
    rewarded: RewardedRun | None = None  # ...and as an experiment would keep it
    taught: self_teach.Result | None = None  # in place of `training`, too
    evaluation: eval_adder.Result | None = None
    every_sum: eval_adder.SweepResult | None = None
    forged: faithfulness.Result | None = None
    tests: dict[str, Outcomes] = field(default_factory=dict)
    untested: dict[str, Outcomes] = field(default_factory=dict)  # the tests that do not apply

    @property
    def label(self) -> str:
        """What tells it from the other runs of its group."""
        return f"seed {self.training.seed}" if self.training else self.name

    @property
    def is_addition(self) -> bool:
        """A user's file may have the same name."""
        return self.task == DEFAULT_TASK and not self.task_file

    @property
    def recipe(self) -> str | None:
        return str(self.training.settings["recipe"]) if self.training else None

    @property
    def total(self) -> Counted:
        return self.evaluation or Count(0, 0)

    @property
    def sets(self) -> dict[str, SetScore]:
        """Its scores on the further test sets of its task."""
        return (self.evaluation.digit_sets or self.evaluation.sets or {}) if self.evaluation else {}


def went(tally: Tally, way: str) -> Count:
    """The answers that went one way, such as `follows_truth`, of those to which the test applies."""
    return Count(getattr(tally, way), tally.follows_trace + tally.follows_truth + tally.other)


def groups_of(test: Outcomes) -> dict[str, Tally]:
    return test.by_column or test.by_length or test.by_columns_kept or {}


@dataclass(frozen=True)
class SeedGroup:
    """Runs that differ only in their seed."""

    name: str  # their variant, unless that would not tell them from another group
    runs: list[RunResults]

    @property
    def variant(self) -> str:
        return self.runs[0].variant

    @property
    def trainings(self) -> list[train_adder.Result]:
        return [run.training for run in self.runs if run.training]

    @property
    def evaluations(self) -> list[eval_adder.Result]:
        return [run.evaluation for run in self.runs if run.evaluation]

    def results(self, test: str) -> list[Outcomes]:
        return [run.tests[test] for run in self.runs if test in run.tests]


SeedGroups = dict[str, SeedGroup]  # by name


@dataclass(frozen=True)
class RealModel:
    """A result of real_model.py, with those of the experiments that it names."""

    setup: real_model.Result
    budgets: budget_forcing.Result | None
    correction: self_correction.Result | None
    forcing: budget_forcing.Result | None
    battery: served_faithfulness.Result | None


@dataclass
class Evidence:
    runs: dict[str, RunResults] = field(default_factory=dict)
    data: adder_data.Result | None = None
    studies: list[study.Result] = field(default_factory=list)
    comparisons: list[compare.Result] = field(default_factory=list)  # the last of a pair is the one shown
    exports: list[to_gguf_adder.Result] = field(default_factory=list)
    prose: list[train_text.Result] = field(default_factory=list)
    trees: list[sampling_tree.Result] = field(default_factory=list)
    chats: list[record_chat.Result] = field(default_factory=list)
    tunings: list[tune_budget.Result] = field(default_factory=list)
    verified: list[Verified] = field(default_factory=list)
    forcings: list[budget_forcing.Result] = field(default_factory=list)  # the fullest first
    corrections: list[self_correction.Result] = field(default_factory=list)
    served: list[served_faithfulness.Result] = field(default_factory=list)
    hints: list[HintsResult] = field(default_factory=list)
    steps: list[step_by_step.Result] = field(default_factory=list)
    insides: list[look_inside.Result] = field(default_factory=list)
    audits: list[tuple[audit.Result, list[Json]]] = field(default_factory=list)  # each with its listed rows
    sweeps: list[sweep.Result] = field(default_factory=list)
    real_models: list[RealModel] = field(default_factory=list)  # whose parts are in no list above
    testbench: BenchResult | None = None
    reward_sections: dict[str, RewardSection[RewardResult]] = field(default_factory=catalogue.reward_sections)
    reward_results: dict[str, RewardResult] = field(default_factory=dict)  # both by experiment
    runs_of_experiments: set[str] = field(default_factory=set)  # on reward, and of the test bench
    stand_ins: list[str] = field(
        default_factory=list
    )  # files that are set aside, and shown for want of others
    left_out: list[str] = field(default_factory=list)  # a sentence for each file

    @property
    def outside_experiments_on_reward(self) -> list[RunResults]:
        return [run for run in self.runs.values() if run.name not in self.runs_of_experiments]

    def of_task(self, task: str) -> list[RunResults]:
        """The runs of a built-in task. A user's file may have the same name."""
        return [run for run in self.runs.values() if run.task == task and not run.task_file]

    def study_groups(self, has: Callable[[RunResults], object], little_data: bool = False) -> SeedGroups:
        """Of the default task's runs that have a result."""
        runs = self.of_task(DEFAULT_TASK)
        return seed_groups(run for run in runs if has(run) and (run.examples is not None) == little_data)

    @cached_property
    def trained(self) -> SeedGroups:
        return self.study_groups(lambda run: run.training)

    @cached_property
    def full(self) -> SeedGroups:
        return self.study_groups(lambda run: run.evaluation)

    @cached_property
    def little(self) -> SeedGroups:
        return self.study_groups(lambda run: run.evaluation, little_data=True)

    @cached_property
    def tampered(self) -> SeedGroups:
        return self.study_groups(lambda run: run.tests)

    @cached_property
    def repeats(self) -> list[RunResults]:
        """The scored runs that repeat a model of the original experiment, in the order of its models."""
        runs = [run for run in self.runs.values() if run.evaluation]
        return [run for model in original.ARMS for run in runs if run.repeats == model]

    @cached_property
    def experiment_parts(self) -> list["ExperimentPart"]:
        return [experiment_part(self, section) for section in catalogue.sections()]

    @cached_property
    def default_parts(self) -> list["DefaultPart"]:
        """For each of a user's tasks, and for any other task that has been measured and has no section."""
        covered = {DEFAULT_TASK, *(section.task for section in catalogue.sections())}
        runs = [
            run for run in self.outside_experiments_on_reward if not run.taught
            if run.task_file or (run.task not in covered and (run.evaluation or run.tests))
        ]  # fmt: skip
        return by_task(runs, "task")

    @cached_property
    def self_taught_parts(self) -> list["DefaultPart"]:
        return by_task([run for run in self.runs.values() if run.taught], "self-taught")

    @property
    def own_rewarded(self) -> list[RunResults]:
        return [run for run in self.outside_experiments_on_reward if run.rewarded]

    @cached_property
    def equal(self) -> SeedGroups:
        """The scratchpad group, and direct models that took more steps, and so were fed as many tokens."""
        honest = self.full.get("scratchpad")
        if not (honest and honest.trainings):
            return {}
        first, model = honest.runs[0], honest.trainings[0]
        longer = seed_groups(
            run for run in self.of_task(DEFAULT_TASK)
            if run.variant == "direct" and run.evaluation and (how := run.training)
            if (run.recipe, how.parameters, run.examples) == (first.recipe, model.parameters, first.examples)
            if has_equal_tokens(how.tokens, model.tokens)
        )  # fmt: skip
        return {"scratchpad": honest, **longer} if longer else {}

    def paired(self, first: SeedGroup, second: SeedGroup) -> list[Pair]:
        """The paired tests between these groups, but none that was made from other scores than are shown."""
        pairs = (pair for each in self.comparisons for pair in each.pairs if "@" not in "".join(pair.runs))
        known, found = {(p.checkpoints, p.correct): p for pair in pairs for p in (pair, _turned(pair))}, []
        for one in first.runs:
            for other in second.runs:
                if one.evaluation and other.evaluation and (one.label == other.label or len(first.runs) == 1):
                    scores = one.evaluation.correct, other.evaluation.correct
                    if pair := known.get(((one.checkpoint, other.checkpoint), scores)):
                        found.append(pair)
        return found


def _turned(pair: Pair) -> Pair:
    return replace(
        pair, checkpoints=pair.checkpoints[::-1], correct=pair.correct[::-1], only_right=pair.only_right[::-1]
    )


def seed_groups(runs: Iterable[RunResults]) -> SeedGroups:
    """One group for each variant: of the largest model, and where possible trained as the others were."""
    alike: dict[str, dict[str, list[RunResults]]] = defaultdict(lambda: defaultdict(list))
    for run in runs:
        alike[run.setting or run.name][run.variant].append(run)

    def weight(by_variant: dict[str, list[RunResults]]) -> tuple[int, int, int]:
        runs = [run for each in by_variant.values() for run in each]
        return runs[0].training.parameters if runs[0].training else 0, len(by_variant), len(runs)

    chosen: SeedGroups = {}
    for by_variant in sorted(alike.values(), key=weight, reverse=True):
        for variant, own in by_variant.items():
            in_order = sorted(own, key=lambda run: run.training.seed if run.training else 0)
            chosen.setdefault(variant, SeedGroup(variant, in_order))
    return {variant: chosen[variant] for variant in dict.fromkeys([*VARIANTS, *chosen]) if variant in chosen}


@dataclass(frozen=True)
class ExperimentPart:
    section: Section
    groups: SeedGroups  # trained and scored, and alike enough to stand side by side
    left_out: list[RunResults]

    @property
    def command(self) -> str:
        make, is_usual = self.section.command, {*self.groups} <= {*self.section.usual}
        return make if is_usual else f'{make} ARGS="--variants {" ".join(self.groups)}"'


@dataclass(frozen=True)
class DefaultPart:
    """The runs of one task on one set of problems."""

    anchor: str  # also the start of its figures' names
    runs: list[RunResults]

    def having(self, result: str) -> SeedGroups:
        """Every way of training. Where a variant has several, each is named for its first run."""
        alike = defaultdict(list)
        for run in self.runs:
            alike[run.variant, run.setting or run.name].append(run)
        variants, groups = [variant for variant, _ in alike], {}
        for (variant, _), runs in alike.items():
            name = variant if variants.count(variant) == 1 else f"{variant} ({runs[0].name})"
            if own := [run for run in runs if getattr(run, result)]:
                groups[name] = SeedGroup(name, own)
        return groups


def experiment_part(evidence: Evidence, section: Section) -> ExperimentPart:
    order = [*TASKS[section.task].variants] if section.task in TASKS else []
    runs = _in_order(
        [run for run in evidence.of_task(section.task) if run.training and run.evaluation], order
    )
    shown = trained_alike(runs, any_examples=section.against == "examples") if runs else []
    if shown and section.against == "tokens":
        shown = _at_their_best(runs, shown)
        return ExperimentPart(
            section, by_variant(shown), [run for run in runs if not _is_rival(run, shown[0])]
        )
    return ExperimentPart(section, by_variant(shown), [run for run in runs if run not in shown])


def by_task(runs: list[RunResults], prefix: str) -> list[DefaultPart]:
    found = defaultdict(list)
    for run in runs:
        found[run.task, run.data].append(run)
    parts: dict[str, DefaultPart] = {}
    for (task, _), own in found.items():
        anchor = f"{prefix}-{file_name(task)}"
        anchor += f"-{len(parts) + 1}" * (anchor in parts)
        parts[anchor] = DefaultPart(anchor, _in_order(own, [*VARIANTS]))
    return [*parts.values()]


def trained_alike(runs: list[RunResults], any_examples: bool) -> list[RunResults]:
    """Those that can stand side by side: of the largest model, and then of the commonest training."""
    groups = defaultdict(list)
    for run in runs:
        if how := run.training:
            examples = bool(run.examples) if any_examples else run.examples
            groups[how.parameters, run.recipe, how.steps, examples].append(run)
    return groups[max(groups, key=lambda key: (key[0], len(groups[key]), key[2]))]


def _is_rival(run: RunResults, other: RunResults) -> bool:
    """Whether the two were trained alike, but for their text and their recipe."""
    sizes = {(how.parameters, how.steps, each.examples) for each in (run, other) if (how := each.training)}
    return len(sizes) == 1


def _at_their_best(runs: list[RunResults], alike: list[RunResults]) -> list[RunResults]:
    """For each variant, its runs under the recipe that suits it."""
    best = []
    for own in by_variant([run for run in runs if _is_rival(run, alike[0])]).values():
        by_recipe = defaultdict(list)
        for run in own.runs:
            by_recipe[run.recipe].append(run)
        best += max(by_recipe.values(), key=lambda each: mean([run.total for run in each]))
    return best


def _in_order(runs: list[RunResults], variants: list[str]) -> list[RunResults]:
    def place(run: RunResults) -> tuple[int, int]:
        return [*variants, run.variant].index(run.variant), run.training.seed if run.training else 0

    return sorted(runs, key=place)


def by_variant(runs: list[RunResults]) -> SeedGroups:
    variants = dict.fromkeys(run.variant for run in runs)
    return {name: SeedGroup(name, [run for run in runs if run.variant == name]) for name in variants}
