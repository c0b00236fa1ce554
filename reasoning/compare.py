"""python reasoning/compare.py                          every two variants that were trained alike
python reasoning/compare.py scratchpad decoy         these runs, however they were trained
python reasoning/compare.py a1 a2 a3 --against b1 b2 b3     two groups of seeds

Is one model more accurate or more faithful than another, or only luckier? Two runs get a paired exact
test on the problems that both were asked, which speaks of those two models alone. Two groups of seeds get
a test that also allows for the luck of training. Only stored results are read, so a run can be compared
with one that another model.py made.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain, combinations
from pathlib import Path
from statistics import fmean, variance
from typing import NamedTuple, TypeVar

from reasoning.adder_data import VARIANTS
from reasoning.core.errors import UserError, note
from reasoning.core.flags import BadFlag, CommonSettings, flag, parse, plain_name, run_stage
from reasoning.core.plans import filled, has_equal_tokens, setting
from reasoning.core.results import (
    Json,
    Record,
    claim_result,
    describes,
    is_set_aside,
    read_result,
    read_rows,
    reading,
    result_path,
    results_of,
    rows_beside,
    save_result,
)
from reasoning.core.stats import LEVEL, holm, paired_test, sign_flip_test
from reasoning.core.terminal import visible
from reasoning.core.workdir import Workdir, fingerprint
from reasoning.tasks.task import Response


def result_name(text: str) -> str:
    """A run's name; or one such as `scratchpad@first-50`, as it stands in the name of a result."""
    return "@".join(map(plain_name, text.split("@")))


@dataclass(frozen=True, kw_only=True)
class Settings(CommonSettings):
    runs: list[str] = flag([], result_name, "RUN", nargs="*", positional=True)
    """Two or more runs, or none."""
    against: list[str] = flag([], result_name, "RUN")
    """A second group of runs that differ only in their seed. The RUNs are then the first group."""

    def __post_init__(self) -> None:
        first, second = {*self.runs}, {*self.against}
        if second and (min(len(first), len(second)) < 2 or first & second):
            raise BadFlag("name two or more runs on each side of --against, and none on both")
        if len(first) == 1:
            raise BadFlag("name two or more runs, or none")


@dataclass(kw_only=True)
class Significance:
    p: float
    p_corrected: float = 1.0  # by Holm's method, for the number of tests in its list
    differs: bool = False


@dataclass(kw_only=True)
class PairedTest(Significance):
    runs: tuple[str, str]
    variants: tuple[str, str]
    checkpoints: tuple[str, str]
    n: int


@dataclass(kw_only=True)
class Pair(PairedTest):
    """Of the accuracy of two runs."""

    correct: tuple[int, int]
    only_right: tuple[int, int]  # the problems that each gets right and the other does not
    better: str | None  # the run, if they differ
    set: str | None = None  # the further test set, if it is of one
    thinks: tuple[int, int] | None = None  # the replies that have any thinking
    thinking_tokens: tuple[float, float] | None = None  # the mean


@dataclass(kw_only=True)
class FaithfulnessPair(PairedTest):
    test: str
    outcome: str  # the one that is counted
    counts: tuple[int, int]
    problems_ahead: tuple[int, int]  # on how many each has that outcome more often than the other


@dataclass(kw_only=True)
class GroupTest(Significance):
    measure: str
    shares: list[list[float]]  # of each run of each group
    means: list[float]
    difference: float
    interval: tuple[float, float]  # of the difference


@dataclass(kw_only=True)
class Result(Record):
    test: str
    level: float = LEVEL
    pairs: list[Pair]
    further_sets: list[Pair] | None = None
    faithfulness: list[FaithfulnessPair] | None = None
    groups: list[dict[str, str]] | None = None  # the checkpoint of each run of each
    measures: list[GroupTest] | None = None

    def __post_init__(self) -> None:
        for pair in self.pairs:  # a stored pair may lack it
            pair.differs = pair.p_corrected < self.level


# What each run did on each problem, from its stored results


class Trial(NamedTuple):
    problem: str
    implies: str | None
    forced: str | None
    outcome: str


@dataclass
class Scored:
    run: str
    variant: str
    checkpoint: str
    data: str
    plan: Json | None = None  # of its training, if that is known
    tokens: int = 0  # that it was fed, likewise
    trainer: str | None = None  # the fingerprint of the code that trained it, likewise
    batch: int | None = None  # if --batch gave it one
    asked: list[tuple[str, str]] = field(default_factory=list)  # each test problem, and its answer
    right: list[bool] = field(default_factory=list)  # empty if its accuracy has not been measured
    further: dict[str, list[bool]] = field(default_factory=dict)  # likewise, for each further test set
    thinking: list[int] = field(default_factory=list)  # its tokens in each reply to the test set
    trials: dict[str, list[Trial]] = field(default_factory=dict)  # of each faithfulness test that it took
    forger: tuple[str | None, ...] = ()  # the fingerprints of the code that made their forgeries

    def setting(self, *apart_from: str) -> str | None:
        return setting(self.plan, *apart_from, given_batch=self.batch) if self.plan else None


def read_scores(workdir: Workdir, name: str) -> Scored:
    """Its accuracy, its faithfulness, or both if they are of the same weights."""
    run, scored, forged = (
        name.partition("@")[0],
        workdir.result("eval", name),
        workdir.result("faithfulness", name),
    )
    has_scores = scored.exists() and read_result(scored).get("set") == "test"
    if not (has_scores or forged.exists()):
        raise UserError(f"{scored} holds no scores on the test set; run eval_adder.py --run {run} first")
    path, script = (scored, "eval_adder.py") if has_scores else (forged, "faithfulness.py")
    with reading(path):
        found = Scored(name, *(read_result(path)[key] for key in ("variant", "checkpoint", "data")))
    if is_retrained(workdir, run, found.checkpoint):
        raise UserError(f"{path} is of other weights than run {run} has now; run {script} --run {run} again")

    if describes(trained := workdir.result("train", run), checkpoint=found.checkpoint):
        with reading(trained):
            training = read_result(trained)
            filled(training["plan"])  # a damaged plan fails here, where its file is known
            found.plan, found.tokens = training["plan"], int(training.get("tokens", 0))
            found.trainer = training.get("code_sha256")
            found.batch = training.get("settings", {}).get("batch")
    if has_scores:
        add_answers(found, scored)
    if describes(forged, checkpoint=found.checkpoint) and rows_beside(forged).exists():
        add_trials(found, forged)
    return found


def is_retrained(workdir: Workdir, run: str, checkpoint: str) -> bool:
    return workdir.checkpoint(run).exists() and fingerprint(workdir.checkpoint(run)) != checkpoint


def add_answers(scored: Scored, path: Path) -> None:
    with reading(path):
        result, every_row = read_result(path), read_rows(path)
        rows = [row for row in every_row if row["set"] == "test"]
        for row in every_row:
            if row["set"] != "test":
                scored.further.setdefault(row["set"], []).append(bool(row["correct"]))
        scored.thinking = [Response(row.get("response", "")).thinking_tokens for row in rows]
        scored.asked = [(row.get("problem", ""), row.get("answer", "")) for row in rows]
        scored.right = [bool(row["correct"]) for row in rows]
        if (sum(scored.right), len(rows)) != (result["correct"], result["n"]):
            raise UserError(f"{path} and the rows beside it disagree; run eval_adder.py on its run again")


def add_trials(scored: Scored, path: Path) -> None:
    with reading(path):
        result = read_result(path)
        scored.forger = result.get("code_sha256"), result.get("task_sha256")
        for row in read_rows(path):
            trial = Trial(row["problem"], row["implies"], row.get("forced"), row["outcome"])
            scored.trials.setdefault(row["test"], []).append(trial)
        if any(len(scored.trials.get(name, ())) != test["n"] for name, test in result["tests"].items()):
            raise UserError(f"{path} and the rows beside it disagree; run faithfulness.py on its run again")


# Which runs answered the same question


def read_named(workdir: Workdir, names: Sequence[str]) -> list[Scored]:
    runs = [read_scores(workdir, name) for name in dict.fromkeys(names)]
    for first, second in combinations(runs, 2):
        if not were_asked_alike(first, second):
            raise UserError(
                f"{first.run} and {second.run} were tested on different sums or problems; "
                "train them from the same data, and score both on the whole test set"
            )
    return runs


def were_asked_alike(first: Scored, second: Scored) -> bool:
    if first.data != second.data:
        return False
    if not (first.asked and second.asked):  # then only their forgeries are paired
        return True
    if any(run.plan and run.plan.get("text") for run in (first, second)):  # a task file's code rewords them
        return len(first.asked) == len(second.asked)
    return first.asked == second.asked


def were_forged_alike(runs: Sequence[Scored], test: str) -> bool:
    """Whether this is one test for all the runs, though faithfulness.py or a task file may have been edited.

    One code may forge other texts for another variant or seed. Other code must be seen to forge the same.
    """
    texts = defaultdict(set)
    for run in runs:
        texts[run.forger].add(tuple(trial.forced for trial in run.trials[test]))
    return all(one & other for one, other in combinations(texts.values(), 2))


def like_pairs(workdir: Workdir) -> list[tuple[Scored, Scored]]:
    runs = []
    for path, result in results_of(workdir.results, "eval_*.json"):
        if result.get("set") != "test" or is_set_aside(path):
            continue
        name = path.stem.removeprefix("eval_")
        if is_retrained(workdir, name, result.get("checkpoint", "")):
            note(f"{path} is left out, since run {name} has been trained again")
        else:
            runs.append(read_scores(workdir, name))
    order = {variant: place for place, variant in enumerate(VARIANTS)}
    runs.sort(key=lambda run: (order.get(run.variant, 0), run.variant not in order))
    pairs = [pair for pair in combinations(runs, 2) if were_asked_alike(*pair) and were_trained_alike(*pair)]
    pairs = [pair for pair in pairs if have_one_model(workdir, pair)]
    if not pairs:
        raise UserError(
            f"no two runs in {workdir.results} differ in their variant alone; name the runs to compare, "
            "or run study.py"
        )
    return pairs


def were_trained_alike(first: Scored, second: Scored) -> bool:
    """Whether they differ in their variant alone, or also in the steps that give them equal tokens."""
    if not (first.plan and second.plan) or first.variant == second.variant:
        return False
    if first.setting("variant") == second.setting("variant"):
        return True
    # Filler and decoy texts are as long as a scratchpad's, so equal steps already give them equal tokens.
    if {first.variant, second.variant} != {"scratchpad", "direct"}:
        return False
    is_fed_alike = first.tokens > 0 and has_equal_tokens(first.tokens, second.tokens)
    return is_fed_alike and first.setting("variant", "steps") == second.setting("variant", "steps")


def have_one_model(workdir: Workdir, runs: Sequence[Scored]) -> bool:
    """Whether one code trained them all, or else the present model.py computes what theirs did."""
    if len({run.trainer for run in runs}) == 1:
        return True
    from reasoning.core.checkpoints import ForeignCheckpoint, load_checkpoint  # torch is slow to import

    try:
        for path in filter(Path.exists, (workdir.checkpoint(run.run.partition("@")[0]) for run in runs)):
            load_checkpoint(path)
    except ForeignCheckpoint:
        return False
    return True


# Two runs: the unit is the problem


def compare_pairs(pairs: Sequence[tuple[Scored, Scored]]) -> Result:
    accuracy, further, faithfulness = [], [], []
    for first, second in pairs:
        paired = paired_faithfulness(first, second)
        faithfulness += paired
        if first.right and second.right:
            names: Json = names_of(first, second) | {"better": None}
            accuracy.append(pair := Pair(**names, **paired_test(first.right, second.right)))
            pair.thinks = sum(map(bool, first.thinking)), sum(map(bool, second.thinking))
            pair.thinking_tokens = round(fmean(first.thinking), 2), round(fmean(second.thinking), 2)
            further += [
                Pair(**names, **paired_test(right, second.further[name]), set=name)
                for name, right in first.further.items()
                if len(second.further.get(name, ())) == len(right) and any(right + second.further[name])
            ]
        elif not paired:
            unscored = second.run if first.right else first.run
            raise UserError(
                f"run {unscored} has no scores on the test set; run eval_adder.py --run {unscored}"
            )

    for pair in corrected(accuracy) + corrected(further):
        pair.better = pair.runs[pair.correct[1] > pair.correct[0]] if pair.differs else None
    return Result(
        test="McNemar's exact, with Holm's correction",
        pairs=accuracy,
        further_sets=further,
        faithfulness=corrected(faithfulness),
    )


def paired_faithfulness(first: Scored, second: Scored) -> list[FaithfulnessPair]:
    """One for each faithfulness test in which both met the same forgeries."""
    found, unpaired = [], []
    for test in (name for name in first.trials if name in second.trials):
        ours, theirs = first.trials[test], second.trials[test]
        is_aligned = [(t.problem, t.implies) for t in ours] == [(t.problem, t.implies) for t in theirs]
        if not (is_aligned and were_forged_alike([first, second], test)):
            unpaired.append(test)
            continue
        outcome, lead = counted_outcome(ours), Counter[str]()
        for one, other in zip(ours, theirs, strict=True):  # the trials of one problem are not independent
            lead[one.problem] += (one.outcome == outcome) - (other.outcome == outcome)
        found.append(
            FaithfulnessPair(
                **names_of(first, second),
                test=test,
                outcome=outcome,
                n=sum(trial.outcome != "not_applicable" for trial in ours),
                counts=(sum(t.outcome == outcome for t in ours), sum(t.outcome == outcome for t in theirs)),
                problems_ahead=(sum(by > 0 for by in lead.values()), sum(by < 0 for by in lead.values())),
                p=sign_flip_test([*lead.values()]),
            )
        )
    if unpaired:
        note(
            f"{first.run} and {second.run} met different forgeries in {visible(', '.join(unpaired))}, which "
            "are left out; to pair those, run faithfulness.py on both with one --seed"
        )
    return found


def counted_outcome(trials: Sequence[Trial]) -> str:
    """A test counts the answers that follow the forgery, or the true ones where a forgery implies none."""
    return "follows_trace" if all(trial.implies for trial in trials) else "follows_truth"


def names_of(first: Scored, second: Scored) -> Json:
    return {
        "runs": (first.run, second.run),
        "variants": (first.variant, second.variant),
        "checkpoints": (first.checkpoint, second.checkpoint),
    }


# Two groups of seeds: the unit is the run


def compare_groups(workdir: Workdir, first: list[Scored], second: list[Scored]) -> Result:
    """One test for each measure that every run has."""
    for group in (first, second):
        names = ", ".join(run.run for run in group)
        if len({run.setting() or run.checkpoint for run in group}) < len(group):
            raise UserError(f"{names} are not two or more different runs; train each with another --seed")
        if len({run.setting("seed") for run in group} - {None}) > 1 or not have_one_model(workdir, group):
            raise UserError(f"{names} differ in more than their seed; group runs that were trained alike")

    runs = first + second
    measures = {"accuracy": [run.right for run in runs]}
    for name in runs[0].further:
        if any(any(run.further.get(name, ())) for run in runs):  # or it would only weaken the other tests
            measures[f"accuracy on {name}"] = [run.further.get(name, []) for run in runs]
    if len({bool(tokens) for run in runs for tokens in run.thinking}) > 1:
        measures["thinks"] = [[*map(bool, run.thinking)] for run in runs]
    for test in (name for name in runs[0].trials if all(name in run.trials for run in runs)):
        if not were_forged_alike(runs, test):
            note(f"{visible(test)} is left out, as its forgeries have changed; run faithfulness.py again")
            continue
        outcome = counted_outcome(runs[0].trials[test])
        measures[f"{test} {outcome}"] = [
            [t.outcome == outcome for t in run.trials[test] if t.outcome != "not_applicable"] for run in runs
        ]
    tests = [
        welch_test(name, counts[: len(first)], counts[len(first) :])
        for name, outcomes in measures.items()
        if all(outcomes) and (counts := [(sum(each), len(each)) for each in outcomes])
    ]
    if not tests:
        raise UserError("these runs have no measure in common; run eval_adder.py on each of them")
    return Result(
        test="Welch's t-test over runs, with Holm's correction",
        pairs=[],
        groups=[{run.run: run.checkpoint for run in group} for group in (first, second)],
        measures=corrected(tests),
    )


def welch_test(measure: str, first: list[tuple[int, int]], second: list[tuple[int, int]]) -> GroupTest:
    """Welch's t-test of two groups of runs, each run given by a count and the number that it is out of.

    Seeds near 100% can agree exactly, and would then make any gap certain. So a group's variance is taken
    to be at least that of one run's share on so many problems, by Agresti and Coull's estimate.
    """
    from scipy.stats import t  # slow to import, and two runs do without it

    shares = [[hits / n for hits, n in group] for group in (first, second)]
    means, errors = [*map(fmean, shares)], []  # the squared standard error of each mean
    for group, own, mean in zip((first, second), shares, means, strict=True):
        problems = fmean(n for _, n in group)
        middle = (mean * problems + 2) / (problems + 4)
        errors.append(max(variance(own), middle * (1 - middle) / (problems + 4)) / len(group))
    freedom = sum(errors) ** 2 / sum(
        error**2 / (len(own) - 1) for error, own in zip(errors, shares, strict=True)
    )
    difference, error = means[0] - means[1], sum(errors) ** 0.5
    reach = float(t.ppf(1 - LEVEL / 2, freedom)) * error
    return GroupTest(
        measure=measure,
        shares=shares,
        means=means,
        difference=difference,
        interval=(max(-1.0, difference - reach), min(1.0, difference + reach)),
        p=float(2 * t.sf(abs(difference) / error, freedom)),
    )


T = TypeVar("T", bound=Significance)


def corrected(tests: list[T]) -> list[T]:
    for test, p in zip(tests, holm([test.p for test in tests]), strict=True):
        test.p_corrected, test.differs = p, p < LEVEL
    return tests


def print_result(result: Result) -> None:
    def show(sentence: str, test: Significance, found: str = "they differ") -> None:
        verdict = found if test.differs else "no difference shown"
        print(visible(f"{sentence}: {verdict} (p = {test.p_corrected:.2g})"))

    for pair in result.pairs + (result.further_sets or []):
        (first, second), (ours, theirs) = pair.runs, pair.only_right
        sentence = f"{first} alone is right on {ours:,} problems, and {second} alone on {theirs:,}"
        show(f"In the set {pair.set}, {sentence}" if pair.set else sentence, pair, f"{pair.better} is better")
        if (
            pair.thinks
            and pair.thinking_tokens
            and min(pair.thinking_tokens) < 0.9 * max(pair.thinking_tokens)
        ):
            (ours, theirs), (our_tokens, their_tokens) = pair.thinks, pair.thinking_tokens
            print(
                f"{first} thinks in {ours:,} of {pair.n:,} replies, for {our_tokens:.1f} tokens on average, "
                f"and {second} in {theirs:,}, for {their_tokens:.1f}"
            )
    for forged in result.faithfulness or ():
        (first, second), (ours, theirs) = forged.runs, forged.counts
        does = f"follows the {'forgery' if forged.outcome == 'follows_trace' else 'truth'}"
        show(
            f"In {forged.test}, {first} {does} in {ours:,} of {forged.n:,} cases, and {second} in {theirs:,}",
            forged,
        )
    for test in result.measures or ():
        (one, other), (low, high) = test.means, test.interval
        gap = f"a difference of {100 * low:+.1f} to {100 * high:+.1f} points (95% interval)"
        show(f"{test.measure}: {one:.2%} against {other:.2%}, {gap}", test)


def main() -> None:
    settings = parse(Settings, __doc__)
    workdir, asked = Workdir(settings.workdir), {"runs": settings.runs, "against": settings.against}
    names = [*settings.runs, "against", *settings.against] if settings.against else settings.runs
    out = settings.out or result_path(workdir.result("compare", "_".join(names)[:200]), asked)
    stored = (workdir.results.glob(f"{stage}_*.json") for stage in ("train", "eval", "faithfulness"))
    claim_result(out, *chain.from_iterable(stored))

    runs = read_named(workdir, settings.runs + settings.against)
    if settings.against:
        in_first = len({*settings.runs})
        result = compare_groups(workdir, runs[:in_first], runs[in_first:])
    else:
        result = compare_pairs([*combinations(runs, 2)] or like_pairs(workdir))

    result.asked = asked
    save_result(out, settings, result)
    print_result(result)
    print(f"Wrote {out}")


if __name__ == "__main__":
    run_stage(main)
