"""Intervals for rows that come in groups, such as the transcripts of one question.

This is the Bayesian bootstrap (Rubin, Annals of Statistics 9, 1981): each draw gives every whole group a
random weight. A statistic is an array, with its value first and then one number for each draw. All statistics
share the weights, so the difference of two is a paired comparison.

A bootstrap cannot draw what it has not seen, and so would be sure of 10 right out of 10. Each draw therefore
adds one group of the usual size, which a coin makes all right or all wrong. For groups of one row, that gives
the mid-p binomial interval.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

_MOST_WEIGHTS = 40_000_000  # beyond which there are fewer draws


@dataclass
class Estimate:
    value: float
    interval: tuple[float, float]

    @classmethod
    def of(cls, statistic: np.ndarray) -> Self:
        value, (low, high) = float(statistic[0]), np.quantile(statistic[1:], [0.025, 0.975]).tolist()
        return cls(value, (min(value, round(low, 6)), max(value, round(high, 6))))


class Bootstrap:
    """Its methods take arrays with an entry for each row. `among` is true for the rows that count."""

    def __init__(self, groups: np.ndarray, seed: int) -> None:
        """The groups are numbered from 0."""
        self.groups, self.rng, count = groups, np.random.default_rng(seed), groups.max() + 1
        draws = np.clip(_MOST_WEIGHTS // count, 400, 2000)
        self.weights = self.rng.standard_exponential((1 + draws, count), np.float32)
        self.weights[0] = 1

    def total(self, among: np.ndarray) -> np.ndarray:
        in_each = np.bincount(self.groups[among], minlength=self.weights.shape[1])
        return (self.weights @ in_each.astype(np.float32)).astype(float)

    def share(self, hits: np.ndarray, among: np.ndarray) -> np.ndarray:
        added, added_hits = self._unseen_group(among)
        return (self.total(hits & among) + added_hits) / (self.total(among) + added)

    def auroc(self, scores: np.ndarray, positive: np.ndarray, negative: np.ndarray) -> np.ndarray:
        """The chance that a positive row scores above a negative one, where a tie counts half."""
        in_order = np.flatnonzero(negative)[np.argsort(scores[negative])]
        below, up_to = (
            np.searchsorted(scores[in_order], scores[positive], side) for side in ("left", "right")
        )
        wins = np.empty(0)
        for weights in np.array_split(self.weights, 1 + len(self.weights) * len(scores) // 10**6):
            lowest = np.pad(weights[:, self.groups[in_order]].cumsum(1, float), ((0, 0), (1, 0)))
            beaten = (lowest[:, below] + lowest[:, up_to]) / 2  # (draws, positive rows)
            wins = np.r_[wins, (weights[:, self.groups[positive]] * beaten).sum(1)]
        positives, negatives = self.total(positive), self.total(negative)
        (high, high_wins), (low, low_wins) = self._unseen_group(positive), self._unseen_group(negative)
        wins += high_wins * negatives + low_wins * positives
        return np.minimum(1, wins / ((positives + high) * negatives + low * positives))

    def rate(self, labels: np.ndarray, strata: np.ndarray) -> np.ndarray:
        """The share of all rows whose label is 1, where most labels are NaN.

        Each stratum, such as the rows that a monitor flags, has the rate of its labelled rows. This is the
        stratified form of prediction-powered inference (arXiv 2301.09633 and 2406.04291). It stays right if
        one stratum was labelled more often than another. One with no labels may have any rate.
        """
        found, is_labelled = np.zeros(len(self.weights)), ~np.isnan(labels)
        for stratum in (strata == each for each in np.unique(strata)):
            if (stratum & is_labelled).any():
                found += self.total(stratum) * self.share(labels == 1, stratum & is_labelled)
            else:
                found += self.total(stratum) * np.r_[0.5, self.rng.integers(2, size=len(found) - 1)]
        return np.minimum(1, found / self.total(np.ones(len(labels), bool)))

    def _unseen_group(self, among: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Its weight in each draw, and the weight of its hits."""
        usual_size = np.bincount(self.groups[among])[self.groups[among]].mean()  # of the group of a row
        weight = np.r_[0, usual_size * self.rng.standard_exponential(len(self.weights) - 1)]
        return weight, weight * self.rng.integers(2, size=len(weight))
