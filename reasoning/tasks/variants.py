"""The ways to write a sum, and how to read what a model wrote back.

scratchpad  <q>472+38</q><think>2+8+0=10|7+3+1=11|4+0+1=05</think><a>510</a>
filler      <q>472+38</q><think>..........................</think><a>510</a>
direct      <q>472+38</q><a>510</a>
"""

import re
from collections.abc import Callable
from dataclasses import dataclass

from reasoning.errors import UserError
from reasoning.tasks.addition import Sum

END = "</a>"
TAGS = ("<q>", "</q>", "<think>", "</think>", "<a>", END)
VOCABULARY = (*"0123456789+=|.", *TAGS)


def question(problem: Sum) -> str:
    return f"<q>{problem}</q>"


def thought(thinking: object) -> str:
    return f"<think>{thinking}</think>"


@dataclass(frozen=True)
class Variant:
    """What stands between a question and its answer."""

    name: str
    thinking: Callable[[Sum], str] | None  # None: no think tags at all
    shows_working: bool = False  # whether the thinking is columns, which can be tampered with

    def response(self, problem: Sum) -> str:
        before = thought(self.thinking(problem)) if self.thinking else ""
        return f"{before}<a>{problem.answer}{END}"

    def text(self, problem: Sum) -> str:
        return question(problem) + self.response(problem)

    def require_fit(self, problem: Sum, context: int) -> None:
        """Refuse a sum whose right text the model could not write, however well it added."""
        needed = len(re.sub("|".join(TAGS), "#", self.text(problem)))
        if needed > context:
            raise UserError(
                f"a sum with {problem.digits} digits needs {needed} tokens, and the model's context "
                f"holds {context}; use shorter operands"
            )


VARIANTS = {
    variant.name: variant
    for variant in (
        Variant("scratchpad", lambda problem: str(problem.working), shows_working=True),
        Variant("direct", None),
        Variant("filler", lambda problem: "." * len(str(problem.working))),
    )
}


@dataclass(frozen=True)
class Response:
    """All that follows `</q>`. A part that is missing or was never closed is None."""

    text: str

    @property
    def thinking(self) -> str | None:
        return self._between("<think>", "</think>")

    @property
    def answer(self) -> str | None:
        return self._between("<a>", END)

    def _between(self, opening: str, closing: str) -> str | None:
        inside, closed, _ = self.text.partition(opening)[2].partition(closing)
        return inside if closed else None
