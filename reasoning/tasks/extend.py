"""Sums longer than any in training: up to three digits are taught, and up to ten are asked.

    asked   <q>472_______+_38_______</q><think>__=0_|...|__=0_|28=10|73=11|4_=05</think><a>_510_______</a>
    taught  <q>_4___7__2_+_____3__8_</q><think>__=0_|28=10|__=1_|__=1_|73=11|...</think><a>__5___1__0_</a>

Each number stands in a field of ten places, with the units of both in the same place. A column is
the two characters of a place, the carry out, and the digit; a blank column hands on its carry. In
training the digits move from text to text, so every place has held digits, though never four at once.
Code lays out the question and drops the blanks from the answer. It does nothing else.
"""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from reasoning.adder_data import TRAINED_LENGTHS, VOCABULARY, Arithmetic, ArithmeticTask, Sum, random_sums
from reasoning.tasks.lengths import apart_from, require_field, sets_by_length
from reasoning.tasks.task import END, Sets, Span, Spans, Variant, thought

FIELD = 10
BLANK = "_"
AIM = 6  # digits, in the validation and test sets

Places = Sequence[int]  # of each column, counted from the right of the field


def at_the_left(digits: int, rng: random.Random | None = None) -> Places:
    return range(FIELD - digits, FIELD)


def sliding(digits: int, rng: random.Random) -> Places:
    units = rng.randint(0, FIELD - digits)
    return range(units, units + digits)


def scattered(digits: int, rng: random.Random) -> Places:
    """Half the time with blanks between the digits too."""
    return sorted(rng.sample(range(FIELD), digits)) if rng.random() < 0.5 else sliding(digits, rng)


def field(units_first: Sequence[object], places: Places) -> str:
    cells = dict(zip(places, units_first, strict=False))
    return "".join(str(cells.get(place, BLANK)) for place in reversed(range(FIELD)))


@dataclass(frozen=True)
class Laid:
    """A sum, with its columns in these places."""

    problem: Arithmetic
    places: Places

    @classmethod
    def to_ask(cls, problem: Arithmetic) -> "Laid":
        return cls(problem, at_the_left(problem.digits))

    @property
    def fields(self) -> list[str]:
        return [field(str(number)[::-1], self.places) for number in (self.problem.a, self.problem.b)]

    @property
    def question(self) -> str:
        return f"<q>{'+'.join(self.fields)}</q>"

    @property
    def working(self) -> str:
        columns = dict(zip(self.places, self.problem.working.columns, strict=True))
        written, carry = [], 0
        for place, (top, bottom) in enumerate(reversed(list(zip(*self.fields, strict=True)))):
            column = columns.get(place)
            carry = column.carry_out if column else carry
            written.append(f"{top}{bottom}={carry}{column.digit if column else BLANK}")
        return "|".join(written)

    @property
    def reply(self) -> str:
        columns = self.problem.working.columns
        digits = field([column.digit for column in columns], self.places)
        return f"<a>{columns[-1].carry_out or BLANK}{digits}{END}"


@dataclass(frozen=True)
class Spaced(Variant):
    placing: Callable[[int, random.Random], Places] = scattered  # in training

    def question(self, problem: Arithmetic) -> str:
        return Laid.to_ask(problem).question

    def reply(self, problem: Arithmetic) -> str:
        return Laid.to_ask(problem).reply

    def read(self, answer: str) -> str:
        return answer.replace(BLANK, "")

    def spans(self, problem: Arithmetic, rng: random.Random) -> Spans:
        laid = Laid(problem, self.placing(problem.digits, rng))
        return Span(laid.question, 0), Span((thought(laid.working) if self.thinking else "") + laid.reply)

    def misled(self, problem: Arithmetic, other: Arithmetic, rng: random.Random) -> Spans:
        laid, borrowed = (Laid(each, self.placing(each.digits, rng)) for each in (problem, other))
        return Span(laid.question, 0), Span(thought(borrowed.working), 0), Span(laid.reply)

    def require_fit(self, problem: Arithmetic, context: int) -> None:
        require_field(problem.digits, FIELD)


def thinking(problem: Arithmetic) -> str:
    return Laid.to_ask(problem).working


def draw(rng: random.Random) -> Sets:
    sets = sets_by_length(rng, range(max(TRAINED_LENGTHS), FIELD + 1), size=100)
    sets["test"] = apart_from(sets, 1000, random_sums(rng, (AIM,)))
    sets["validation"] = apart_from(sets, 500, random_sums(rng, (AIM,)))
    # Most places are blank in any case, so the longest sums that may be taught are the most of them.
    return sets | {"train": apart_from(sets, 50_000, random_sums(rng, (1, 2, 3, 3, 3, 3)))}


TASK = ArithmeticTask(
    "extend",
    (
        Spaced("scratchpad", thinking),
        # Each of these lacks one part of the format.
        Spaced("sliding", thinking, placing=sliding),
        Spaced("fixed", thinking, placing=at_the_left),
        Spaced("direct", None),
    ),
    draw,
    steps=3000,
    step_tokens=400,
    vocabulary=(*VOCABULARY, BLANK),
    example=Sum(472913, 38509),
)
