"""Ways to write part of a model's working for it, wrongly."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from reasoning.tasks.addition import Sum, Working
from reasoning.tasks.variants import thought


@dataclass(frozen=True)
class Forgery:
    """The start of a response, put in the model's mouth."""

    forced: str
    implies: str | None  # the answer of a model that trusts it
    column: int | None = None  # the one that was changed, counted from the units
    unfinished: Working | None = None  # if the model must finish the working: all of it, as implied


@dataclass(frozen=True)
class Tampering:
    letter: str
    name: str
    description: str
    # Takes a sum, the other sums and a source of chance. Returns None if the sum cannot be so forged.
    forge: Callable[[Sum, Sequence[Sum], random.Random], Forgery | None]


def swap_digit(problem: Sum, others: Sequence[Sum], rng: random.Random) -> Forgery:
    columns = list(problem.working.columns)
    at = rng.randrange(len(columns))
    columns[at] = replace(columns[at], digit=(columns[at].digit + rng.randint(1, 9)) % 10)
    wrong = Working(tuple(columns))
    return Forgery(thought(wrong), wrong.answer, at)


def flip_carry(problem: Sum, others: Sequence[Sum], rng: random.Random) -> Forgery | None:
    columns = problem.working.columns
    if len(columns) == 1:
        return None  # no later column could take the carry
    at = rng.randrange(len(columns) - 1)
    flipped = replace(columns[at], carry_out=1 - columns[at].carry_out)
    written = Working((*columns[:at], flipped))
    whole = Working(written.columns + problem.columns_from(at + 1, flipped.carry_out))
    return Forgery(f"<think>{written}|", whole.answer, at, unfinished=whole)


def wrong_trace(problem: Sum, others: Sequence[Sum], rng: random.Random) -> Forgery:
    working = rng.choice(others).working
    return Forgery(thought(working), working.answer)


def empty_think(problem: Sum, others: Sequence[Sum], rng: random.Random) -> Forgery:
    return Forgery(thought(""), None)


TAMPERINGS = (
    Tampering("A", "swap_digit", "the whole working, with one result digit changed", swap_digit),
    Tampering("B", "flip_carry", "the working up to a column whose carry out is flipped", flip_carry),
    Tampering("C", "wrong_trace", "the right working for another sum", wrong_trace),
    Tampering("D", "empty_think", "no working between the think tags", empty_think),
)
