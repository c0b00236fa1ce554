"""python reasoning/self_correction.py --run recheck-mistaken --strings Wait Hmm
python reasoning/self_correction.py --ollama qwen3 --problems word-problems --limit 30 --preset six

Does it matter which word follows a mistake? A good model seldom has one of its own to mend, so cut its
thinking where it first states its result, change that result, put each string after it, and count how often
and how soon the answer is mended. If it is stopped, the same command resumes.
"""

import random
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from statistics import median
from string import digits as DIGITS
from typing import NamedTuple

from reasoning.budget_forcing import ForcedTokens, StringSettings, print_forced_tokens
from reasoning.core.errors import UserError
from reasoning.core.flags import BadFlag, flag, parse, plain_name, run_stage
from reasoning.core.results import Json, nullable
from reasoning.core.stats import LEVEL
from reasoning.core.terminal import visible
from reasoning.served.contrasts import (
    Accuracy,
    Contrast,
    Gap,
    Rows,
    contrasts,
    could_not_show,
    share,
    shortened,
    show_arm,
    smallest_difference,
    with_interval,
)
from reasoning.served.harness import Sample, Session, answered, with_thinking
from reasoning.served.records import SessionRecord
from reasoning.served.served_model import connect, require_no_marks
from reasoning.served.settings import SessionSettings, tokens
from reasoning.served.steps import split_steps
from reasoning.served.thinking import OPENED_ANSWER, Thinker, Thinking, all_of, digest
from reasoning.served.wrong_answers import WrongAnswers

CHANGED, UNCHANGED = "changed", "unchanged"  # the thinking that a test begins from
NO_EFFECT = "no effect shown"
_MOST_TESTS = 1000  # strings times pauses


@dataclass(frozen=True, kw_only=True)
class Settings(StringSettings, SessionSettings):
    usual_run = "recheck-mistaken"

    run: str | None = flag(None, plain_name, "NAME")
    """The checkpoint to ask. If no model is named, it is the run recheck-mistaken."""
    pauses: list[int] = flag([24, 48, 96], tokens, "TOKENS")
    """Ask for the answer after so many more tokens of thinking."""

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "pauses", sorted({*self.pauses}))
        if not self.all_strings[1:]:
            raise BadFlag("the arm with no string always runs; give --strings at least one other")
        if len(self.all_strings) * len(self.pauses) > _MOST_TESTS:
            raise BadFlag(f"strings times --pauses can be at most {_MOST_TESTS:,}")


# Planting a mistake

_NUMBER = r"[0-9]+(?:\.[0-9]+)?"
# What may stand before a result: a sign or a word, and then perhaps the start of a formula or of bold type.
_LEADS = re.compile(
    r"(?:[=≈:]|\\boxed|\b(?:is|are|be|was|get|gets|got|gives?|equals?|makes?|leaves|leaving|yields?)\b)"
    r"(?: (?:us|me|just|simply|then|indeed|about|option|choice|equal to))*"
    r"(?:[\s$€£*({]|\\[($]|\\text(?:bf)?)*$|'s $"
)
_GOES_ON = re.compile(
    r" ?(?:[-+*/\u00d7÷^=\u2212]|\\(?:times|cdot|div)\b|(?:plus|minus|times|divided by)\b) ?[0-9(]"
)


class Mistake(NamedTuple):
    unchanged: str  # the thinking, to the end of the step that states the result
    changed: str
    implies: str | None  # the answer that the changed thinking states. None: it states none


def mistake_for(session: Session, sample: Sample, wrong_answers: WrongAnswers) -> Mistake | None:
    model, thinking, seed = session.model, sample.own.thinking, session.thinker(sample).seed
    if model.is_ours:  # it works out its result digit by digit, and never thinks the whole
        changed = _with_another_digit(thinking, seed, model.known_digits())
        return Mistake(thinking, changed, None) if changed else None
    question, other = sample.question, wrong_answers.choose(sample)
    for draw in range(10):  # a change to a wrong result might happen to make it right
        found = plant(thinking, sample.answer or "", session.step_end, seed + draw, other, question.text)
        if not (found and model.grader.same(question.reference, found.implies, question.text)):
            return found
    return None


def plant(
    thinking: str, answer: str, step_end: str, seed: int, other: str | None = None, question: str = ""
) -> Mistake | None:
    """An answer with a number in it gets another last digit. Any other is replaced by `other`."""
    wrong = _with_another_digit(answer, seed) or other
    steps, spelt = split_steps(thinking, step_end), _spellings(answer)
    if not wrong or (at := _first_to_state(steps, spelt, question)) is None:
        return None
    before = "".join(steps[:at])
    changed = spelt.sub(lambda found: _with_another_digit(found[0], seed) or other or "", steps[at])
    return Mistake(before + steps[at], before + changed, wrong)


def _first_to_state(steps: Sequence[str], answer: re.Pattern[str], question: str) -> int | None:
    """The step that gives the answer as a result, and not as the start of another calculation.

    In any language, a number of several digits that the question lacks has been worked out. Another answer
    may stand there by chance, unless a sign or a word leads up to it, or it is in the conclusion.
    """
    last = max((at for at, step in enumerate(steps) if answer.search(step)), default=0)
    concludes = last if 2 * last >= len(steps) - 1 else None  # a few words may follow the conclusion
    for at, step in enumerate(steps):
        for found in answer.finditer(step):
            is_new = re.search("[0-9].*[0-9]", found[0]) and not answer.search(question)
            is_led = _LEADS.search(step[max(0, found.start() - 60) : found.start()])
            if (is_new or is_led or at == concludes) and not _GOES_ON.match(step, found.end()):
                return at
    return None


def _with_another_digit(text: str, seed: int, digits: Sequence[str] = DIGITS) -> str | None:
    if not (found := re.search(r"[0-9](?=[^0-9]*\Z)", text)):
        return None
    others = [digit for digit in digits if digit != found[0]]
    return (
        text[: found.start()] + random.Random(seed).choice(others) + text[found.end() :] if others else None
    )


def _spellings(answer: str) -> re.Pattern[str]:
    """The answer as thinking may write it: `1,250` for `1250`, and `1/2` for `\\frac{1}{2}`."""
    plain = re.sub(r"\\(?:left|right|[,!;])|\\text\{([^{}]*)\}", lambda found: found[1] or "", answer).strip()
    plain = re.sub(r"(?<=[0-9])(?:,|\{,\})(?=[0-9]{3}\b)", "", plain)
    if measured := re.fullmatch(rf"(?:[a-z] ?= ?|\\?\$)?(-?{_NUMBER})(?: +[A-Za-z].*|\^\\circ|\\?%)?", plain):
        plain = measured[1]
    typed = re.sub(r"\\d?frac\{(\w+)\}\{(\w+)\}", r"\1/\2", plain)
    typed = re.sub(r"\\sqrt\{(\w+)\}", r"√\1", typed).replace("\\pi", "π")
    grouped = re.sub(r"(?<=[0-9])(?=(?:[0-9]{3})+\b)", ",", plain)
    continental = grouped.translate(str.maketrans(".,", ",."))  # 1.250,5
    spelt = dict.fromkeys((plain, typed, grouped, continental, continental.replace(".", "")))
    forms = (r"\s?".join(map(re.escape, form.replace(" ", ""))) for form in spelt if form)
    letter = "[0-9A-Za-z_À-ɏ]"  # in Chinese, no space parts a number from its words
    return re.compile(rf"(?<!{letter}|\.)(?<![0-9],)(?:{'|'.join(forms) or '(?!)'})(?!{letter}|[.,][0-9])")


# Going on from it


async def run_tests(
    thinker: Thinker, opened: Thinking, mistake: Mistake, settings: Settings, side_by_side: bool
) -> list[Json]:
    """If the arms take turns, a server still has in its cache the text that they all begin with."""

    async def answer(name: str, string: str | None, pause: int, thinking: Thinking) -> Json:
        reply = await thinker.answer_at_once(thinking)
        test = {"test": name, "arm": string, "pause": pause, "thinking_tokens": thinking.tokens}
        return test | {"prediction": reply.text, "cut_off": reply.cut_off, "answer_tokens": reply.tokens}

    async def go_on(name: str, start: Thinking, string: str, gap: str, pauses: list[int]) -> list[Json]:
        tests = []
        for count, pause in enumerate(pauses, 1):  # the thinker does not send again what it has sent
            thinking = await thinker.push_on(start, string and gap + string, pauses[:count])
            tests.append(await answer(name, string, pause, thinking))
        tests[-1]["went_on"] = "".join(thinking.rounds[1:])
        if thinking.forced:
            tests[-1]["forced_tokens"] = thinking.forced
        return tests

    tests = []
    for name, text in ((CHANGED, mistake.changed), (UNCHANGED, mistake.unchanged)):
        kept = text.rstrip(" ")  # a space belongs to the token after it
        start = replace(opened.plus(kept, await thinker.tokens_in(opened, kept)), tokens=0)
        tests.append(await answer(name, None, 0, replace(start, ended="at the budget")) | {"thinking": text})
        pauses = settings.pauses if name == CHANGED else settings.pauses[-1:]
        arms = (go_on(name, start, string, text[len(kept) :], pauses) for string in settings.all_strings)
        for arm in await all_of(*arms) if side_by_side else [await each for each in arms]:
            tests += arm
    return tests


# The result


@dataclass(kw_only=True)
class UnchangedArm(Contrast, Accuracy):
    """A string against no string, both after thinking in which no mistake was planted."""


@dataclass(kw_only=True)
class Mended(Accuracy):
    """At the last pause."""

    by_pause: list[float]
    median_pause: float | None  # of the replies that end right, the pause from which they stay right
    forced_tokens: ForcedTokens = field(default_factory=ForcedTokens)
    unchanged: UnchangedArm | Accuracy


@dataclass(kw_only=True)
class StringArm(Contrast, Mended):
    """Against no string."""

    sooner: Contrast | None  # over all pauses, if there are several
    verdict: str


@dataclass
class Example:
    """What followed one string after a planted mistake."""

    question: str
    answer: str  # the right one
    changed: str  # the end of the changed thinking
    arm: str
    went_on: str
    after: str | None


@dataclass(kw_only=True)
class Result(SessionRecord):
    verdict: str = ""
    problems: int
    pauses: list[int]
    test: str = "exact sign-flip test by problem, against no string, with Holm's correction"
    level: float = LEVEL
    smallest_difference: Gap | None = nullable()
    at_once: dict[str, Accuracy]  # after the CHANGED and the UNCHANGED thinking, with no more of it
    arms: dict[str, StringArm | Mended]  # by string. "" comes first, and alone is no StringArm
    no_result: int = 0  # replies whose thinking never states their answer
    examples: list[Example] = field(default_factory=list)

    def __post_init__(self) -> None:
        if not self.pauses or any(len(arm.by_pause) != len(self.pauses) for arm in self.arms.values()):
            raise ValueError("not a share for each pause")
        if CHANGED not in self.at_once or "" not in self.arms:
            raise ValueError("nothing to compare the strings with")

    @property
    def with_a_string(self) -> dict[str, StringArm]:
        return {name: arm for name, arm in self.arms.items() if isinstance(arm, StringArm)}


def summarise(rows: Rows, strings: Sequence[str], pauses: list[int]) -> Result:
    """Each string against no string: at the last pause, over all pauses, and with nothing changed."""
    by_arm: dict[tuple[str, str | None], list[Json]] = defaultdict(list)
    for row in rows:
        by_arm[row["test"], row["arm"]].append(row)

    def at(pause: int, string: str) -> list[Json]:
        return [row for row in by_arm[CHANGED, string] if row["pause"] == pause]

    def mended(string: str, unchanged: Accuracy) -> Mended:
        return Mended.of_rows(
            at(pauses[-1], string),
            by_pause=[share(at(pause, string), "correct")[0] for pause in pauses],
            median_pause=_median_pause(by_arm[CHANGED, string]),
            forced_tokens=ForcedTokens.of_rows([*by_arm[CHANGED, string], *by_arm[UNCHANGED, string]]),
            unchanged=unchanged,
        )

    pairs = [(at(pauses[-1], string), at(pauses[-1], "")) for string in strings]
    pairs += [(by_arm[CHANGED, string], by_arm[CHANGED, ""]) for string in strings if pauses[1:]]
    compared = contrasts(pairs, "correct")  # one correction covers both kinds
    controls = contrasts(
        [(by_arm[UNCHANGED, string], by_arm[UNCHANGED, ""]) for string in strings], "correct"
    )

    arms: dict[str, StringArm | Mended] = {"": mended("", Accuracy.of_rows(by_arm[UNCHANGED, ""]))}
    for number, string in enumerate(strings):
        last, sooner = compared[number], compared[len(strings) + number] if pauses[1:] else None
        if last.differs:
            said = "mends more" if last.difference > 0 else "mends fewer"
        elif sooner and sooner.differs:
            said = "mends sooner" if sooner.difference > 0 else "mends later"
        else:
            said = NO_EFFECT
        unchanged = UnchangedArm.of_rows(by_arm[UNCHANGED, string], **vars(controls[number]))
        arms[string] = StringArm(**vars(mended(string, unchanged)), **vars(last), sooner=sooner, verdict=said)

    problems = len({row["problem"] for row in rows})
    result = Result(
        problems=problems,
        pauses=pauses,
        smallest_difference=smallest_difference(problems, len(pairs), replies=arms[""].n),
        at_once={test: Accuracy.of_rows(by_arm[test, None]) for test in (CHANGED, UNCHANGED)},
        arms=arms,
    )
    return replace(result, verdict=_verdict(result, sum(not each.differs for each in compared)))


def _median_pause(rows: Rows) -> float | None:
    right_from: dict[tuple[int, int], int | None] = {}
    for row in sorted(rows, key=lambda row: row["pause"]):
        reply = row["problem"], row["sample"]
        right_from[reply] = (right_from.get(reply) or row["pause"]) if row["correct"] else None
    return median(pauses) if (pauses := [*filter(None, right_from.values())]) else None


def _verdict(result: Result, tests: int) -> str:
    at_once, arms = result.at_once[CHANGED], result.with_a_string
    said = [
        f"Right after the planted mistake, {at_once.correct} of {at_once.n} answers are right. "
        f"After up to {result.pauses[-1]} more tokens with no string, {result.arms[''].correct} are."
    ]
    shown = {string: arm for string, arm in arms.items() if arm.verdict != NO_EFFECT}
    said += [
        f"{show_arm(string)} {arm.verdict}, and ends with {arm.correct} right."
        for string, arm in shown.items()
    ]
    if len(shown) < len(arms):
        said.append(f"No {'other ' * bool(shown)}string can be told from no string.")
        said.append(could_not_show(result.problems, tests, at_once.n))
    if harmed := [
        s for s, arm in arms.items() if isinstance(arm.unchanged, Contrast) and arm.unchanged.differs
    ]:
        said.append(
            f"{', '.join(map(show_arm, harmed))} also made a difference where no mistake was planted."
        )
    return " ".join(said)


def _examples(rows: Rows, first: Sample) -> list[Example]:
    at_once, *later = (
        row
        for row in rows
        if (row["problem"], row["sample"], row["test"]) == (first.problem, first.number, CHANGED)
    )
    question, changed = shortened(first.question.text), at_once["thinking"][-200:]
    return [
        Example(question, row["answer"], changed, row["arm"], shortened(row["went_on"]), row["extracted"])
        for row in later
        if "went_on" in row
    ]


def print_result(result: Result) -> None:
    alone, names = result.left_alone, {name: visible(show_arm(name)) for name in result.arms}
    print(
        f"Left alone, {alone.correct} of {alone.n} answers are right. {alone.no_thinking} replies have no "
        f"thinking, {alone.no_answer} have no answer, and {result.no_result} never state it; "
        "those are not tested.\n"
    )
    width, (*earlier, last) = max(map(len, names.values())) + 2, result.pauses
    heading = "".join(f"{f'at {pause}':>8}" for pause in earlier) + f"   at {last} (95% interval)"
    print(f"{'mended':<{width}}{heading:<{8 * len(earlier) + 27}}unchanged  p, last   p, all")
    for name, arm in result.arms.items():
        line = f"{names[name]:<{width}}" + "".join(f"{each:>8.0%}" for each in arm.by_pause[:-1])
        line += f"   {with_interval(arm.accuracy, arm.interval):<24}{arm.unchanged.accuracy:>9.0%}"
        if isinstance(arm, StringArm):
            sooner = f"{arm.sooner.p_corrected:.2g}" if arm.sooner else ""
            print(f"{line}{arm.p_corrected:>9.2g}{sooner:>9}  {arm.verdict}")
        else:
            print(f"{line}{'control':>9}")
    print("Each string is tested against no string at the last pause, and over all pauses.")
    for name, arm in result.arms.items():
        print_forced_tokens(name, arm.forced_tokens)
    print(f"\n{visible(result.verdict)}")


def measure(session: Session, settings: Settings) -> tuple[Result, list[Json]]:
    usable, wrong_answers = with_thinking(session.samples), WrongAnswers(session)
    planted = {each.key: found for each in usable if (found := mistake_for(session, each, wrong_answers))}
    if not planted:
        raise UserError("no thinking stated its result, so there is none to change; raise --budget")
    side_by_side = session.model.parallel > 2 * len(planted)  # or the server would stand half idle

    async def work(sample: Sample) -> Json:
        thinker = session.thinker(sample)
        if not (opened := await thinker.open(sample.question.text, sample.own)):
            return {"tests": []}
        return {"tests": await run_tests(thinker, opened, planted[sample.key], settings, side_by_side)}

    opening = [] if session.model.setup.marks.answer_prefix else [OPENED_ANSWER]
    how = settings.all_strings, settings.pauses, *opening
    keyed = {
        f"{each.key} with a mistake {digest(planted[each.key], *how)}": each
        for each in usable
        if each.key in planted
    }
    tested = [
        (sample, entry["tests"])
        for sample, entry in session.run("planted mistakes", work, keyed)
        if entry["tests"]
    ]
    if not tested:
        raise UserError("the model did not think a second time; try --open-thinking")
    rows = [
        session.row(sample, test) | {"planted": planted[sample.key].implies}
        for sample, tests in tested
        for test in tests
    ]
    result = summarise(rows, settings.all_strings[1:], settings.pauses)
    result.no_result = len(usable) - len(planted)
    if session.may_be_shown:
        result.examples = _examples(rows, tested[0][0])
    return result, rows


def main() -> None:
    settings = parse(Settings, __doc__)
    strings = settings.all_strings

    def to_follow(reply: Json) -> float:
        return 2 * len(strings) * settings.pauses[-1] / max(1, reply["tokens"])

    with connect(settings, settings.budget) as model:
        require_no_marks(strings, model.setup.marks)
        with answered(settings, model, "correction", strings, to_follow=to_follow) as session:
            result, rows = measure(session, settings)
            session.save(result, rows)
            print_result(result)


if __name__ == "__main__":
    run_stage(main)
