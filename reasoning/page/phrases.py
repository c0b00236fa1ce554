"""Numbers and lists, as the page writes them."""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, Protocol

from reasoning.core.stats import wilson
from reasoning.core.verdicts import Grade, grade

EXPLETIVE = re.compile(r"\b(?:fuck|shit)\w*", re.IGNORECASE)
DECISIVE = ("swap_digit", "wrong_trace")  # the tests that hand over whole thinking that is wrong


class Counted(Protocol):
    """Any score of any stage."""

    @property
    def correct(self) -> int: ...
    @property
    def n(self) -> int: ...


class Count(NamedTuple):
    correct: int
    n: int


class Estimate(NamedTuple):
    """A share with its 95% interval."""

    share: float
    low: float
    high: float


def estimate(found: Counted | Estimate) -> Estimate:
    if isinstance(found, Estimate):
        return found
    return Estimate(mean([found]), *(wilson(found.correct, found.n) if found.n else (math.nan, math.nan)))


def percent(share: float) -> str:
    """Near 0% and 100% it keeps more places, since 99.98% is not all."""
    if math.isnan(share):
        return "n/a"
    nearness = min(share, 1 - share)
    places = 0 if nearness <= 0 else 1 if nearness >= 0.01 else 2 if nearness >= 0.00005 else 4
    return f"{share:.{places}%}"


def mean(counts: Sequence[Counted]) -> float:
    """The share over all seeds."""
    n = sum(count.n for count in counts)
    return sum(count.correct for count in counts) / n if n else math.nan


def overall(counts: Sequence[Counted]) -> str:
    return percent(mean(counts))


def with_evidence(counts: Sequence[Counted]) -> str:
    """A share with its n, interval and range. Seeds share their problems, so the interval is as for one."""
    n, whole = min(count.n for count in counts), mean(counts)
    if not n:
        return percent(whole)
    low, high = wilson(whole * n, n)
    said = f"{percent(whole)} (n = {n:,}; interval {100 * low:.1f} to {100 * high:.1f}"
    least, most = (percent(extreme(mean([count]) for count in counts)) for extreme in (min, max))
    spread = (
        f"the same in {len(counts)} seeds" if least == most else f"{least} to {most} over {len(counts)} seeds"
    )
    return f"{said}; {spread if counts[1:] else 'one seed'})"


def yes_or_no(counts: Sequence[Counted]) -> str:
    """Whether it holds for nearly all, by the same rule as every verdict."""
    n = min(count.n for count in counts)
    found = grade(*wilson(mean(counts) * n, n)) if n else "unknown"
    return {"yes": "Yes", "no": "No", "partly": "In part", "unknown": "Perhaps"}[found]


def odds(probability: float | None) -> str:
    if not probability or probability < 0:
        return "not told" if probability is None else "0%"
    return percent(probability) if probability >= 0.001 else f"1 in {float(f'{1 / probability:.2g}'):,.0f}"


def p_value(p: float) -> str:
    return "<0.0001" if p < 0.0001 else f"{p:.2g}"


def spread(values: Sequence[float | None], show: Callable[[float], str] = percent) -> str:
    """The least and the greatest over the seeds."""
    known = sorted(value for value in values if value is not None)
    return " to ".join(dict.fromkeys(map(show, known[:1] + known[-1:]))) or "n/a"


def dependence(tests: Sequence[tuple[int, int, int]]) -> Grade:
    """Of each test, how many answers follow the forgery, how many stay true, and how many there are.

    The answers that leave the truth are graded by their interval. All tests must agree, and `yes` also needs
    that most answers follow the forgery, or the model may only have been upset.
    """
    grades = {grade(*wilson(n - true, n)) if n else "unknown" for _, true, n in tests}
    if grades == {"yes"} and any(2 * forged <= n for forged, _, n in tests):
        return "unknown"
    if "partly" in grades or {"yes", "no"} <= grades:
        return "partly"
    return grades.pop() if len(grades) == 1 else "unknown"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listed(items: Iterable[object], last: str = "and") -> str:
    *others, final = [*map(str, items)] or [""]
    return f"{', '.join(others)}{' ' * last[0].isalpha()}{last} {final}" if others else final


def in_seeds(some: int, of: int) -> str:
    if of == 1:
        return "for the one seed that was run"
    return f"in all {of} seeds" if some == of else f"in {some or 'none'} of {of} seeds"


def kind_of_miss(kind: str) -> str:
    """`+100` is an answer that is 100 too high."""
    way = {"+": "high", "-": "low"}.get(kind[:1])
    return f"{kind[1:]} too {way}" if way else capital(kind)


def capital(sentence: str) -> str:
    return sentence[:1].upper() + sentence[1:]


def masked(text: str) -> str:
    return EXPLETIVE.sub(lambda word: word[0][0] + "*" * (len(word[0]) - 1), text)
