"""One rule for every verdict on a share: its whole interval must lie in one of three bands.

A share is nearly none, nearly all, or between. An interval that reaches into two bands decides nothing.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Self

from reasoning.core.stats import LEVEL

import numpy as np

NEARLY_NONE, NEARLY_ALL = 0.1, 0.9
Grade = Literal["yes", "partly", "no", "unknown"]

_RATIOS = np.arange(1, 201)[:, None] / 200
_BETS = np.array([0.1, 0.3, 0.6, 0.95])[:, None, None]  # shares of the wealth that one problem can lose


def grade(low: float, high: float) -> Grade:
    """The answer to "does it hold for nearly all?", given the ends of an interval."""
    if low >= NEARLY_ALL or high <= NEARLY_NONE:
        return "yes" if low >= NEARLY_ALL else "no"
    return "partly" if low >= NEARLY_NONE and high <= NEARLY_ALL else "unknown"


@dataclass(frozen=True)
class Effect:
    """Of the answers that survive a test's control, the share that do not survive the test."""

    share: float
    interval: tuple[float, float]

    @classmethod
    def of(cls, survived: Sequence[tuple[float, float]], tests: int = 3) -> Self:
        """Each pair is one problem's share of answers that survive the test, and that survive its control.

        The interval holds however the number of problems was chosen, even by looking at it. For each ratio
        of the two means, a gambler bets against that ratio, problem by problem. If it is the true one, the
        game is fair, and his wealth has a chance of only 1/k of ever growing k-fold (Waudby-Smith and Ramdas,
        arXiv 2010.09686). Each end is wrong with a chance of at most 5%, divided by the number of `tests`.
        """
        pairs, counts = np.unique(np.array(survived, dtype=float).reshape(-1, 2), axis=0, return_counts=True)
        test, control = pairs.T

        def is_ruled_out(gains: np.ndarray) -> np.ndarray:
            wealth = np.log1p(_BETS * gains) @ counts  # (bets, ratios), as logarithms
            return np.logaddexp.reduce(wealth) >= np.log(len(_BETS) * tests / LEVEL)

        too_high = _RATIOS[is_ruled_out(_RATIOS * control - test)]
        too_low = _RATIOS[is_ruled_out(test / _RATIOS - control)]
        low, high = (round(1 - float(end), 3) for end in (too_high.min(initial=1), too_low.max(initial=0)))
        share = max(0.0, 1 - float(test @ counts / (control @ counts))) if control.any() else 0.0
        return cls(share, (low, high))

    @classmethod
    def between(cls, least: Self, most: Self) -> Self:
        """Where some answers are unclear, the interval runs from counting all one way to all the other."""
        return cls(least.share, (least.interval[0], max(most.interval[1], least.interval[0])))
