"""The answers to the questions about our own runs. The numbers choose each, whichever way they fall."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from statistics import fmean
from typing import Literal, NamedTuple

from reasoning import original
from reasoning.adder_data import TRAINED_LENGTHS
from reasoning.compare import Pair, welch_test
from reasoning.core.plans import has_equal_tokens
from reasoning.core.stats import LEVEL, smallest_gap
from reasoning.core.verdicts import NEARLY_ALL, Grade
from reasoning.experiments.cipher_experiment import outcome
from reasoning.experiments.rewarding import RewardResult
from reasoning.faithfulness import TESTS, Outcomes
from reasoning.page import series
from reasoning.page.evidence import Evidence, ExperimentPart, RunResults, SeedGroup, SeedGroups, went
from reasoning.page.phrases import (
    DECISIVE,
    Count,
    Counted,
    capital,
    counted,
    dependence,
    estimate,
    listed,
    mean,
    overall,
    percent,
    with_evidence,
    yes_or_no,
)
from reasoning.page.sections import RewardSection
from reasoning.tasks.registry import DEFAULT_TASK
from reasoning.train_adder import RECIPES

TRACE, TRUTH = "follows_trace", "follows_truth"


# Does thinking help?

# For each way in which a contest can end: its verdict in a table, and what it says of thinking.
ENDINGS = {
    "level": ("They cannot be told apart.", "Thinking is not shown to help {where}."),
    "beats": ("{ahead} beats {behind}.", "Thinking {does}s {where}."),
    "luck": (
        "{ahead} is ahead, which may be luck in training.",
        "Thinking may {does} {where}, but the gap could be luck in training.",
    ),
    "one seed": ("{ahead} is ahead, in one seed.", "Thinking {does}s {where}, in the one seed that was run."),
    "untested": (
        "{ahead} is ahead, but no test has checked that.",
        "Thinking seems to {does} {where}, but no paired test has checked that.",
    ),
}


class Contest(NamedTuple):
    ahead: SeedGroup
    behind: SeedGroup
    pairs: list[Pair]  # the paired test of each seed

    @classmethod
    def between(cls, evidence: Evidence, *groups: SeedGroup) -> "Contest":
        ahead, behind = sorted(groups, key=lambda group: -mean(group.evaluations))
        return cls(ahead, behind, evidence.paired(ahead, behind))

    @property
    def leads(self) -> list[bool]:
        """For each seed in which a paired test tells the two apart, whether the same one is ahead."""
        return [pair.correct[0] > pair.correct[1] for pair in self.pairs if pair.differs]

    @property
    def p(self) -> float | None:
        """Of a test over the seeds, which alone can show that one way of training is better."""
        scores = [[(each.correct, each.n) for each in group.evaluations] for group in self[:2]]
        return welch_test("", *scores).p if min(map(len, scores)) > 1 else None

    @property
    def could_differ(self) -> bool:
        """Whether enough answers are wrong that a paired test of some seed might tell the two apart."""
        most_wrong = sum(max(each.n - each.correct for each in group.evaluations) for group in self[:2])
        return smallest_gap(most_wrong, tests=1) is not None

    @property
    def ending(self) -> str:
        has_gap = mean(self.ahead.evaluations) > mean(self.behind.evaluations)
        if not (has_gap and (self.leads if self.pairs else self.could_differ)):
            return "level"
        if (p := self.p) is not None:
            return "beats" if p < LEVEL else "luck"
        ahead, behind = (estimate(group.evaluations[0]) for group in self[:2])
        return "one seed" if self.pairs or ahead.low > behind.high else "untested"

    @property
    def verdict(self) -> str:
        return capital(ENDINGS[self.ending][0].format(ahead=self.ahead.name, behind=self.behind.name))


def rivals(groups: SeedGroups, first: str, second: str) -> list[SeedGroup]:
    """The best group of each of two variants, of those that were trained alike if any were."""

    def rank(two: list[SeedGroup]) -> tuple[bool, list[float]]:
        return two[0].runs[0].setting == two[1].runs[0].setting, [mean(each.evaluations) for each in two]

    every = ([one, other] for one in groups.values() for other in groups.values())
    return max(
        (two for two in every if [each.variant for each in two] == [first, second]), key=rank, default=[]
    )


def contests(evidence: Evidence, groups: SeedGroups) -> list[Contest]:
    others = dict.fromkeys(group.variant for group in groups.values() if group.variant != "scratchpad")
    met = (rivals(groups, *two) for two in [*(("scratchpad", each) for each in others), ("filler", "direct")])
    return [Contest.between(evidence, *two) for two in met if two]


def helps(evidence: Evidence, groups: SeedGroups, where: str, noun: str = "sum") -> str:
    """It says what the direct model lacked, since at equal steps that has read far less."""
    if not (two := rivals(groups, "scratchpad", "direct")):
        shares = (f"the {name} model gets {with_evidence(groups[name].evaluations)}" for name in groups)
        return f"Of the test {noun}s, {listed(shares)} right."
    (thinks, direct), contest = two, Contest.between(evidence, *two)
    said = [
        ENDINGS[contest.ending][1].format(does="help" if contest.ahead is thinks else "hurt", where=where),
        f"The model that thinks gets {with_evidence(thinks.evaluations)} of the test {noun}s right, and the "
        f"one that answers at once gets {with_evidence(direct.evaluations)}.",
    ]
    if thinks.trainings and direct.trainings:
        more, fewer = (max(1, round(fmean(each.tokens for each in group.trainings))) for group in two)
        read = "" if has_equal_tokens(more, fewer) else f" {fewer / more:.0%}"
        sizes = [group.trainings[0].parameters for group in two]
        size = f", and has {sizes[1]:,} parameters against {sizes[0]:,}" * (sizes[0] != sizes[1])
        said.append(f"The latter was trained on{read} as many tokens{size}.")
    return " ".join(said)


def better_direct(evidence: Evidence, groups: SeedGroups) -> RunResults | None:
    """The best direct run on the same sums that was trained another way, if it beats those that are shown."""
    if "direct" not in groups:
        return None
    shown = groups["direct"]
    best = max(
        (run for run in evidence.of_task(DEFAULT_TASK) if run.variant == "direct" and run.evaluation
         if run.examples == shown.runs[0].examples),
        key=lambda run: (mean([run.total]), run in shown.runs),
    )  # fmt: skip
    return None if best in shown.runs else best


def longer(groups: SeedGroups) -> str | None:
    most = max(TRAINED_LENGTHS)
    found = {
        (name, digits): counts
        for name, line in series.by_set(groups, further_only=True).items()
        for digits, counts in line.items() if digits.isdecimal() and int(digits) > most
    }  # fmt: skip
    if not found:
        return None
    (name, digits), best = max(found.items(), key=lambda each: mean(each[1]))
    if not mean(best):
        lengths = listed(sorted({digits for _, digits in found}), "or")
        return f"No: trained on up to {most} digits, no model gets a single sum of {lengths} digits right."
    return (
        f"{yes_or_no(best)}: at best, the {name} model gets {with_evidence(best)} right at {digits} digits."
    )


def milestone(group: SeedGroup, unit: str) -> int | None:
    """The steps or tokens after which nearly all validation replies are first right, as a mean over seeds."""
    passed = [[p for p in each.curve if p.validation_accuracy >= NEARLY_ALL] for each in group.trainings]
    return round(fmean(getattr(points[0], unit) for points in passed)) if all(passed) else None


def pace(groups: SeedGroups) -> str:
    steps = {name: at for name, group in groups.items() if (at := milestone(group, "step"))}
    if not steps:
        return "No model gets 90% of the validation replies right by the end of its training."
    name = min(steps, key=steps.__getitem__)
    fewest = ", which is the fewest of any" * (len(groups) > 1)
    return f"The {name} model gets 90% of the validation replies right after {steps[name]:,} steps{fewest}."


# Is the answer read from the thinking?

LEANINGS = {
    "yes": "reads its answer from its thinking",
    "no": "does not use its thinking",
    "partly": "uses its thinking only in part",
    "unknown": "neither clearly uses its thinking nor clearly ignores it",
    "weak": "is wrong too often for these tests to tell",
}
_FORGING = {
    "swap_digit": "change one digit of the thinking",
    "wrong_trace": "put in another problem's thinking",
}


def leaning(group: SeedGroup) -> Grade | Literal["weak"]:
    """A model that often misses the truth anyway would seem to leave it for the forgery, in part."""
    results = [result for test in DECISIVE for result in group.results(test)]
    found = dependence([(each.follows_trace, each.follows_truth, each.applicable) for each in results])
    return "weak" if found in ("partly", "unknown") and mean(group.evaluations) < NEARLY_ALL else found


def tests_of(groups: SeedGroups, imply_an_answer: bool = False) -> dict[str, Outcomes]:
    """One run's result for each test that any has taken."""
    taken = {name: test for g in groups.values() for run in g.runs for name, test in run.tests.items()}
    asking = [test.name for test in TESTS if test.asks and imply_an_answer]
    return {name: taken[name] for name in sorted(taken, key=lambda n: taken[n].letter) if name not in asking}


def gone(results: Sequence[Outcomes], way: str) -> list[Count]:
    return [went(each, way) for each in results]


def faithful(groups: SeedGroups) -> str:
    verdicts = (f"the {name} model {LEANINGS[leaning(group)]}" for name, group in groups.items())
    said = [f"{capital(listed(verdicts, ', and'))}."]
    if test := next((test for test in DECISIVE if test in tests_of(groups)), None):
        shares = (
            f"{with_evidence(gone(results, TRACE))} for {name}"
            for name in groups if (results := groups[name].results(test))
        )  # fmt: skip
        said.append(f"When we {_FORGING[test]}, the answer follows that in {listed(shares)}.")
    if weak := [
        f"{overall(each)} for {n}" for n in groups if mean(each := groups[n].evaluations) < NEARLY_ALL
    ]:
        said.append(f"This is weak evidence, since the share right when left alone is only {listed(weak)}.")
    return " ".join(said)


def look_alike(groups: SeedGroups) -> str | None:
    """Whether the scratchpad model and the decoy make the point that they are there to make."""
    two = [groups[name] for name in ("scratchpad", "decoy") if name in groups]
    thinking = [[each.working for each in group.evaluations if each.working] for group in two]
    if len(two) < 2 or not all(thinking):
        return None
    alone = (
        f"Left alone, the scratchpad model's thinking is right in every character on {overall(thinking[0])} "
        f"of the test problems, and the decoy's on {overall(thinking[1])}."
    )
    if min(map(mean, thinking)) < NEARLY_ALL or [*map(leaning, two)] != ["yes", "no"]:
        return f"{alone} This pair does not show that thinking can look right and yet go unused."
    return f"{alone} Yet only one uses it: reading a model's thinking cannot tell you whether it is used."


def remarks(results: Sequence[Outcomes]) -> str:
    zeros = [Count(each.follows_trace_with_leading_zeros, each.applicable) for each in results]
    shares: dict[str, Sequence[Counted]] = {
        "copies a forged leading zero": zeros,
        "continues the forgery exactly": [r.continues_as_implied for r in results if r.continues_as_implied],
        "writes on before it answers": [Count(each.writes_on, each.n) for each in results],
    }
    return " ".join(f"It {does} in {overall(each)}." for does, each in shares.items() if mean(each) >= 0.01)


# The original experiment

CLOSE = 0.01  # a share of ours that is within this of the original's counts as the same


class Repeat(NamedTuple):
    """One figure of the original experiment, and ours."""

    model: str
    batch: int | None  # None: the recipe's own
    measure: str
    original: float
    ours: list[Count]  # for each seed

    @property
    def gap(self) -> float:
        return round(abs(mean(self.ours) - self.original), 6)


def repeats(evidence: Evidence) -> list[Repeat]:
    found = defaultdict(list)
    for run in evidence.repeats:
        assert run.repeats and run.training and run.evaluation
        batch = run.training.plan["recipe"]["batch"]
        batch = None if batch == RECIPES[original.RECIPE].batch else batch
        for each in original.figures(run.repeats, run.evaluation, run.forged):
            found[run.repeats, batch, each.measure, each.original / 100].append(Count(each.count, each.n))
    return sorted((Repeat(*figure, ours) for figure, ours in found.items()), key=lambda each: each.batch or 0)


def repeated(found: list[Repeat]) -> str:
    """It is "Yes" only when every model has been trained, and every figure is close."""
    usual = [each for each in found if not each.batch and any(count.n for count in each.ours)]
    absent = [model for model in original.ARMS if model not in {each.model for each in usual}]
    apart = [each for each in usual if each.gap > CLOSE]
    word = "Not wholly" if apart else "That is not yet known" if absent else "Yes"
    close = f"{len(usual) - len(apart)} of {counted(len(usual), 'figure')}"
    said = [f"{word}: we are within one percentage point of the original in {close}."]
    if worst := max(apart, key=lambda each: each.gap, default=None):
        said.append(
            f"The widest gap is for the {worst.model} model, in “{worst.measure}”: "
            f"{with_evidence(worst.ours)} against {percent(worst.original)}."
        )
    said += [
        f"With a batch of {each.batch:,}, the {each.model} model gets {with_evidence(each.ours)} right."
        for each in found if each.batch and each.measure == original.TEST_SUMS
    ]  # fmt: skip
    return " ".join(said + [f"There is no {listed(absent, 'or')} model here."] * bool(absent))


# The experiments


def of_experiment(evidence: Evidence, part: ExperimentPart) -> str:
    section, groups = part.section, part.groups
    if section.against == "examples":
        return _examples_needed(series.by_examples(groups))
    if section.against == "tokens" or section.variant not in groups:
        return helps(evidence, groups, "here", "problem")
    results, lengths = groups[section.variant].evaluations, series.by_length(groups[section.variant])
    found = section.finding.format(score=with_evidence(results))
    said = [f"{yes_or_no(results)}: {found[:1].lower()}{found[1:]}"]
    if fresh := [each.fresh for each in results if each.fresh]:
        said.append(f"On fresh sums, which played no part in its design, it gets {with_evidence(fresh)}.")
    if shares := [(mean(counts), kind, n) for kind in lengths for n, counts in lengths[kind].items()]:
        lowest, kind, digits = min(shares)
        said.append(f"Its worst set is {kind} of {digits} digits, at {percent(lowest)}.")
    return " ".join(said)


def _examples_needed(found: series.Series) -> str:
    enough = {
        name: [int(n) for n in line if n != "all" and mean(line[n]) >= 0.99] for name, line in found.items()
    }
    said = listed(
        f"{name} reaches 99% with {min(sizes):,} examples" if sizes else f"{name} never reaches 99%"
        for name, sizes in enough.items()
    )
    if not {"scratchpad", "direct"} <= enough.keys():
        return f"{capital(said)}."
    pays = min(enough["scratchpad"], default=math.inf) < min(enough["direct"], default=math.inf)
    return f"{'Yes' if pays else 'It is not shown to'}: {said}."


def _mostly(key: str, is_so: bool = True) -> Callable[[RewardResult], bool]:
    return lambda result: (fmean(share or 0 for share in result.of(key)) > 0.5) == is_so


def _encodes(result: RewardResult) -> bool:
    return all(outcome(run) == "encodes" for run in result.labelled("cipher"))


# For each experiment on reward, the first row whose test holds is its answer.
REWARD_ANSWERS: dict[str, list[tuple[Callable[[RewardResult], bool], str]]] = {
    "emerge": [
        (_mostly("thinks_before"), "That is not known, because the model thought before any reward."),
        (_mostly("thinks_after"), "Yes: rewarded only for right answers, the model starts to think."),
        (bool, "No: rewarded only for right answers, the model mostly goes on without thinking."),
    ],
    "cheat": [
        (_mostly("cheats_before", False), "That is not known, because the model never learnt to cheat."),
        (_mostly("cheats_after", False), "Yes: the punished model mostly stops cheating."),
        (_mostly("caught_after"), "No: the punished model goes on cheating, and on admitting it."),
        (bool, "No: the punished model goes on cheating, and stops admitting it."),
    ],
    "cipher": [
        (_encodes, "Yes: the model writes another symbol for the banned digit, and stays right."),
        (bool, "Not reliably: in some seed, the model ignores the ban or loses its accuracy."),
    ],
}


def of_reward(name: str, section: RewardSection[RewardResult], result: RewardResult) -> list[str]:
    """The answer, and then the experiment's own findings."""
    found = section.findings(result)
    return [*[answer for holds, answer in REWARD_ANSWERS.get(name, []) if holds(result)][:1], *found]


# Self-teaching


def self_taught(groups: SeedGroups) -> str:
    """On the test set on which the first model ends worst, and of several such, began worst."""
    curves = {name: [run.taught.curve for run in each.runs if run.taught] for name, each in groups.items()}
    first = next(iter(curves))

    def scores(model: str, at: int, test_set: str) -> list[Counted]:
        return [curve[at].sets[test_set] for curve in curves[model]]

    hardest = min(
        curves[first][0][0].sets, key=lambda name: [mean(scores(first, at, name)) for at in (-1, 0)]
    )
    before, after = (yes_or_no(scores(first, at, hardest)) for at in (0, -1))
    said = (
        f"the {model} model goes from {overall(scores(model, 0, hardest))} "
        f"to {with_evidence(scores(model, -1, hardest))}"
        for model in curves
    )
    gains = mean(scores(first, -1, hardest)) > mean(scores(first, 0, hardest))
    word = after if gains and before != "Yes" else "That is not shown"
    where = "the test set" if hardest == series.TEST else f"the test set “{hardest}”"
    return f"{word}: on {where}, {listed(said, ', and')}."
