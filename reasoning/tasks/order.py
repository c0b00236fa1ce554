"""The order in which a run meets its sums. It never depends on the variant or on the model's mistakes."""

import random
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from reasoning.tasks.addition import Sum

Kind = tuple[tuple[int, int], tuple[int, ...], bool]


@dataclass(frozen=True)
class Emphasis:
    """Which sums are drawn more often. `Recipe` explains the fields; the defaults draw all alike."""

    length_weight: float = 1.0
    balance: float = 0.0
    one_digit_weight: float = 1.0

    def weight(self, group: Sequence[Sum]) -> float:
        """Of all the sums of one kind, together."""
        weight = (len(group) * self.length_weight ** sum(group[0].lengths)) ** (1 - self.balance)
        return weight * (self.one_digit_weight if group[0].digits == 1 else 1)


def training_order(sums: Sequence[Sum], count: int, seed: int, emphasis: Emphasis) -> list[Sum]:
    """`count` draws from `sums`, with replacement. A longer run begins with the draws of a shorter."""
    by_kind = defaultdict(list)
    for problem in sums:
        by_kind[kind(problem)].append(problem)
    groups = list(by_kind.values())
    weights = [emphasis.weight(group) for group in groups]

    rng = random.Random(seed)
    return [rng.choice(rng.choices(groups, weights)[0]) for _ in range(count)]


def kind(problem: Sum) -> Kind:
    """The operands' lengths; whether each column's digits make under 9, 9, more, or 18; and if it is 0+0.

    A column that makes 9 passes on any carry that it is given, and only 9+9 can be written `=19`.
    Some kinds, such as 996+9, are very rare.
    """
    a, b = problem
    columns = [a // unit % 10 + b // unit % 10 for unit in (1, 10, 100)]
    return problem.lengths, tuple([(n > 9) - (n < 9) + (n == 18) for n in columns]), a + b == 0
