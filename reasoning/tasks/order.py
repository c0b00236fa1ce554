"""The order in which a run meets its sums. It never depends on the variant or on the model's mistakes."""

import random
from collections import defaultdict
from collections.abc import Sequence

from reasoning.tasks.addition import Sum

Kind = tuple[tuple[int, int], tuple[int, ...]]


def training_order(
    sums: Sequence[Sum], count: int, seed: int, length_weight: float = 1.0, balance: float = 0.0
) -> list[Sum]:
    """`count` draws from `sums`, with replacement. A longer run begins with the draws of a shorter."""
    by_kind = defaultdict(list)
    for problem in sums:
        by_kind[kind(problem)].append(problem)
    groups = list(by_kind.values())
    weights = [(len(group) * length_weight ** sum(group[0].lengths)) ** (1 - balance) for group in groups]

    rng = random.Random(seed)
    return [rng.choice(rng.choices(groups, weights)[0]) for _ in range(count)]


def kind(problem: Sum) -> Kind:
    """The operands' lengths, and which columns carry. Some kinds, such as 996+9, are very rare."""
    a, b = problem
    return problem.lengths, tuple([a % unit + b % unit >= unit for unit in (10, 100, 1000)])
