"""The order in which a run meets its sums. It never depends on the variant or on the model's mistakes."""

import random
from collections.abc import Sequence

from reasoning.tasks.addition import Sum


def training_order(sums: Sequence[Sum], count: int, seed: int, length_weight: float = 1.0) -> list[Sum]:
    """`count` draws from `sums`, with replacement. A longer run begins with the draws of a shorter."""
    weights = [length_weight ** sum(problem.lengths) for problem in sums]
    return random.Random(seed).choices(sums, weights, k=count)
