"""Sums of up to thirty digits, for a model that is given the answers of sums of only up to three.

    <q>k274c...+e830h...</q><think>ke0k|2810|7311|4005|ch0c|...</think><a>k015c...0</a>

That is 472+38. Each number stands in a field of thirty places, with its units first. The unused places hold
random letters, so that every place must be looked at in every text. A step is the two characters of a place,
the carry out, and the digit to write. A step of letters hands its carry on, and writes its first letter. The
answer is all that was written, and then the last carry.

Code lays out the question, and reads the answer by dropping its letters and turning it round. self_teach.py
then trains the model on its own replies to longer sums.
"""

import random
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from typing import Self

from reasoning.adder_data import VOCABULARY, Arithmetic, ArithmeticTask, Sum, random_sums
from reasoning.tasks.lengths import (
    apart_from,
    either_way,
    random_sum,
    require_field,
    sets_by_length,
    unequal_sum,
)
from reasoning.tasks.task import END, SEPARATOR, Sets, Span, Spans, Variant, thought

FIELD = 30
LETTERS = "abcdefghkmnprstu"
TAUGHT = 3  # digits, in the longest sum whose answer the model is given
GROWTH = 3  # digits, by which the longest question grows in each round of self-teaching
START = "-start"  # ends the name of a run that has not yet taught itself


@dataclass(frozen=True)
class Laid:
    """A sum, with its columns in some of the places."""

    problem: Arithmetic
    top: str
    bottom: str

    @classmethod
    def at(cls, problem: Arithmetic, places: Sequence[int], rng: random.Random) -> Self:
        def field(number: int) -> str:
            digits = dict(zip(places, str(number).zfill(problem.digits)[::-1], strict=True))
            return "".join(digits.get(at, letter) for at, letter in enumerate(rng.choices(LETTERS, k=FIELD)))

        return cls(problem, field(problem.a), field(problem.b))

    @classmethod
    def to_ask(cls, problem: Arithmetic) -> Self:
        return cls.at(problem, range(problem.digits), random.Random(str(problem)))

    @classmethod
    def anywhere(cls, problem: Arithmetic, rng: random.Random) -> Self:
        """Half the time with letters between the digits too."""
        digits = problem.digits
        units = rng.randint(0, FIELD - digits)
        places = rng.choice([range(units, units + digits), sorted(rng.sample(range(FIELD), digits))])
        return cls.at(problem, places, rng)

    @property
    def question(self) -> str:
        return f"<q>{self.top}+{self.bottom}</q>"

    @property
    def steps(self) -> list[str]:
        columns, carry, steps = iter(self.problem.working.columns), 0, []
        for top, bottom in zip(self.top, self.bottom, strict=True):
            column = next(columns) if top.isdigit() else None
            carry = column.carry_out if column else carry
            steps.append(f"{top}{bottom}{carry}{column.digit if column else top}")
        return steps

    @property
    def reply(self) -> str:
        steps = self.steps
        return f"<a>{''.join(step[3] for step in steps)}{steps[-1][2]}{END}"


class InLetters(Variant):
    def question(self, problem: Arithmetic) -> str:
        return Laid.to_ask(problem).question

    def posed(self, problem: Arithmetic, rng: random.Random) -> str:
        return Laid.anywhere(problem, rng).question

    def reply(self, problem: Arithmetic) -> str:
        return Laid.to_ask(problem).reply

    def read(self, answer: str) -> str:
        """A last carry of 0 is no digit of the sum."""
        return re.sub(f"[{LETTERS}]", "", answer.removesuffix("0"))[::-1]

    def spans(self, problem: Arithmetic, rng: random.Random) -> Spans:
        laid = Laid.anywhere(problem, rng)
        steps = thought(SEPARATOR.join(laid.steps)) if self.thinking else ""
        return Span(laid.question, 0), Span(steps + laid.reply)

    def misled(self, problem: Arithmetic, other: Arithmetic, rng: random.Random) -> Spans:
        laid, borrowed = (Laid.anywhere(each, rng) for each in (problem, other))
        return Span(laid.question, 0), Span(thought(SEPARATOR.join(borrowed.steps)), 0), Span(laid.reply)

    def require_fit(self, problem: Arithmetic, context: int) -> None:
        require_field(problem.digits, FIELD)


def rich_in_nines(rng: random.Random, digits: int) -> Sum:
    """A column that makes 9 passes a carry on. In a random sum, few of those stand in a row."""
    usual = rng.choice((random_sum, unequal_sum))(rng, digits)
    shorter, share = str(min(usual)).zfill(digits), rng.uniform(0.5, 1)
    longer = (
        str(9 - int(below)) if rng.random() < share else own
        for own, below in zip(str(max(usual)), shorter, strict=True)
    )
    return either_way(rng, Sum(int("".join(longer)), int(shorter)))


class Thirty(ArithmeticTask):
    def run_name(self, variant: str) -> str:
        return super().run_name(variant) + START

    def shape(self) -> dict[str, int]:
        return {"layers": 2, "width": 96}

    def harder(self, rng: random.Random, level: int) -> Sequence[Sum]:
        """Half of these sums are as long as the round allows."""
        longest = min(FIELD, TAUGHT + GROWTH * level)
        [draw] = rng.choices((random_sum, unequal_sum, rich_in_nines), (3, 1, 1))
        problem = draw(rng, rng.choice((longest, rng.randint(TAUGHT + 1, longest))))
        return problem, problem.mirror


def draw(rng: random.Random) -> Sets:
    sets = sets_by_length(rng, (TAUGHT, 10, 20, FIELD), size=200)
    sets["test"] = apart_from(sets, 1000, (random_sum(rng, FIELD) for _ in count()))
    sets["validation"] = apart_from(sets, 500, random_sums(rng, (TAUGHT,)))
    return sets | {"train": apart_from(sets, 50_000, random_sums(rng, (1, 2, 3, 3, 3, 3)))}


TASK = Thirty(
    "thirty",
    (
        InLetters("scratchpad", lambda problem: SEPARATOR.join(Laid.to_ask(problem).steps)),
        InLetters("direct", None),
    ),
    draw,
    steps=4000,
    step_tokens=1000,
    recipe="muon",
    most_response=2 + 5 * FIELD + FIELD + 2,
    vocabulary=(*VOCABULARY, *LETTERS),
    example=Sum(472, 38),
)
