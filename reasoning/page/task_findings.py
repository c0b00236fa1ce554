"""What an experiment's results say, in sentences that their numbers choose."""

from collections import Counter, defaultdict

from reasoning.page.evidence import RunResults
from reasoning.page.phrases import capital, counted, listed, mean, overall, percent
from reasoning.page.records import Count, Miss
from reasoning.page.sections import Section
from reasoning.tasks.lengths import KINDS

NEARLY_ALL = 0.99
KIND_NAMES = {"random": "random sums", "unequal": "unequal lengths", "chain": "carry chains"}


def by_variant(runs: list[RunResults]) -> dict[str, list[RunResults]]:
    grouped = defaultdict(list)
    for run in runs:
        grouped[run.variant].append(run)
    return dict(grouped)


def by_length(runs: list[RunResults]) -> dict[str, dict[int, list[Count]]]:
    """For each kind of sum and each length, a count for each run."""
    counts: dict[str, dict[int, list[Count]]] = {kind: {} for kind in KINDS}
    for run in runs:
        for (kind, digits), each in sorted(run.length_sets.items()):
            counts.setdefault(kind, {}).setdefault(digits, []).append(each.right)
    return {kind: lengths for kind, lengths in counts.items() if lengths}


def by_examples(runs: list[RunResults]) -> dict[str, dict[int, list[Count]]]:
    """For each variant and each size of training set, a count for each seed."""
    counts: dict[str, dict[int, list[Count]]] = {variant: {} for variant in by_variant(runs)}
    for run in sorted(runs, key=lambda run: run.examples or 0):
        if run.examples:
            counts[run.variant].setdefault(run.examples, []).append(run.total)
    return {variant: sizes for variant, sizes in counts.items() if sizes}


def finding(section: Section, runs: list[RunResults], briefly: bool = False) -> str:
    lead = section.finding.format(score=over_seeds(runs))
    of_the_figure = {"length": reach, "tokens": scores, "examples": examples_needed}[section.against](runs)
    sentences = _on_fresh_sums(runs), lead, "" if briefly and lead else of_the_figure, section.caveat
    return " ".join(filter(None, sentences))


def _on_fresh_sums(runs: list[RunResults]) -> str:
    counts = [run.evaluation.fresh for run in runs if run.evaluation and run.evaluation.fresh]
    if not counts:
        return ""
    right, asked = sum(count.hits for count in counts), sum(count.n for count in counts)
    score = f"{overall(counts)} ({right:,} of {asked:,})"
    return f"On fresh sums, which played no part in its design, it gets {score}."


def over_seeds(runs: list[RunResults]) -> str:
    return overall([run.total for run in runs]) + (f" over {len(runs)} seeds" if runs[1:] else "")


def reach(runs: list[RunResults]) -> str:
    """How long a sum can be before some kind of sum falls below 99%."""
    shares = {
        (digits, kind): mean(counts)
        for kind, lengths in by_length(runs).items()
        for digits, counts in lengths.items()
    }
    if not shares:
        return ""
    shortest, longest = min(shares)[0], max(shares)[0]
    below = sorted(key for key, share in shares.items() if share < NEARLY_ALL)
    if not below:
        return f"At every length from {shortest} to {longest} digits, each kind of sum is at least 99% right."
    (digits, kind), worst = below[0], min(shares, key=shares.__getitem__)
    first = f"The first set below 99% is {KIND_NAMES.get(kind, kind)} of {counted(digits, 'digit')}"
    if worst == below[0]:
        return f"{first}, at {percent(shares[worst])}. None is lower."
    return (
        f"{first}, at {percent(shares[digits, kind])}. The lowest is {KIND_NAMES.get(worst[1], worst[1])} "
        f"of {counted(worst[0], 'digit')}, at {percent(shares[worst])}."
    )


def first_misses(runs: list[RunResults]) -> dict[str, Miss]:
    """The shortest of each kind of sum."""
    misses: dict[str, Miss] = {}
    for (kind, _), each in sorted(
        (item for run in runs for item in run.length_sets.items()), key=lambda i: i[0][1]
    ):
        if each.first_miss:
            misses.setdefault(KIND_NAMES.get(kind, kind), each.first_miss)
    return misses


def slips(runs: list[RunResults]) -> str:
    places = sum(
        (Counter(each.first_slips) for run in runs for each in run.length_sets.values()), Counter[str]()
    )
    if not places.total():
        return ""
    return (
        f"The figure has {counted(places.total(), 'wrong answer')}. The first mistake is in the thinking in "
        f"{places.total() - places['answer']:,}, and in copying the answer from it in {places['answer']:,}."
    )


def scores(runs: list[RunResults]) -> str:
    return (
        capital(listed(f"{variant} gets {over_seeds(own)}" for variant, own in by_variant(runs).items()))
        + "."
    )


def examples_needed(runs: list[RunResults]) -> str:
    said = []
    for variant, sizes in by_examples(runs).items():
        enough = [size for size, counts in sizes.items() if mean(counts) >= NEARLY_ALL]
        best = max(sizes, key=lambda size: mean(sizes[size]))
        said.append(
            f"{capital(variant)} reaches 99% with {min(enough):,} examples."
            if enough
            else f"{capital(variant)} never reaches 99%; its best is {overall(sizes[best])}, with {best:,}."
        )
    return " ".join(said)
