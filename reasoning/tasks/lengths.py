"""Sums of a given length, of the three kinds by which a model of long sums is judged."""

import random
from collections.abc import Callable, Iterator, Sequence
from itertools import islice

from reasoning.adder_data import Sum, operands
from reasoning.core.errors import UserError


def number(rng: random.Random, digits: int) -> int:
    return rng.randrange(operands(digits).start, operands(digits).stop)  # rng.choice fails past 18 digits


def random_sum(rng: random.Random, digits: int) -> Sum:
    return Sum(number(rng, digits), number(rng, digits))


def unequal_sum(rng: random.Random, digits: int) -> Sum:
    shorter = number(rng, rng.randint(1, max(1, digits - 1)))
    return either_way(rng, Sum(number(rng, digits), shorter))


def carry_chain(rng: random.Random, digits: int) -> Sum:
    """The units carry, and every other column makes 9 and so passes the carry on: 99999+1, 45678+54327."""
    while True:
        b = number(rng, rng.randint(1, digits))
        a = 10**digits - b + rng.randrange(b % 10 or 1)
        if b % 10 and Sum(a, b).digits == digits:
            return either_way(rng, Sum(a, b))


def either_way(rng: random.Random, problem: Sum) -> Sum:
    return rng.choice((problem, problem.mirror))


KINDS: dict[str, Callable[[random.Random, int], Sum]] = {
    "random": random_sum,
    "unequal": unequal_sum,
    "chain": carry_chain,
}


def sets_by_length(rng: random.Random, lengths: Sequence[int], size: int) -> dict[str, list[Sum]]:
    """A set of each kind at each length. Short sums are few, so their sets are smaller."""
    return {
        f"{kind} {digits}": list(dict.fromkeys(draw(rng, digits) for _ in range(min(size, 10**digits // 2))))
        for kind, draw in KINDS.items()
        for digits in lengths
    }


def require_field(digits: int, field: int) -> None:
    if digits > field:
        raise UserError(f"a number of {digits} digits overflows a field of {field}; use shorter operands")


def apart_from(sets: dict[str, list[Sum]], count: int, candidates: Iterator[Sum]) -> list[Sum]:
    """`count` candidates that no set has in either order. One-digit sums are too few to be barred."""
    barred = {each for sums in sets.values() for one in sums if one.digits > 1 for each in (one, one.mirror)}
    return list(islice((problem for problem in candidates if problem not in barred), count))
