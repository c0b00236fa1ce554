"""Do two models differ? Asked the same problems, only those on which they disagree can tell."""

from collections.abc import Sequence

from scipy.stats import binomtest

from reasoning.results import Json


def paired_test(first: Sequence[bool], second: Sequence[bool]) -> Json:
    """McNemar's exact test, two-sided: if neither is better, each disagreement is the toss of a coin."""
    pairs = list(zip(first, second, strict=True))
    only_first, only_second = pairs.count((True, False)), pairs.count((False, True))
    disagreements = only_first + only_second
    return {
        "n": len(pairs),
        "correct": [sum(first), sum(second)],
        "only_right": [only_first, only_second],
        "p": float(binomtest(only_first, disagreements).pvalue) if disagreements else 1.0,
    }


def holm(p_values: Sequence[float]) -> list[float]:
    """The p-values, raised so that a threshold bounds the chance of any false find among them all."""
    corrected, floor = [1.0] * len(p_values), 0.0
    for rank, at in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        floor = corrected[at] = max(floor, min(1.0, (len(p_values) - rank) * p_values[at]))
    return corrected
