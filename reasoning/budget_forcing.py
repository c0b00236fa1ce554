"""python reasoning/budget_forcing.py --run recheck --preset original
python reasoning/budget_forcing.py --ollama qwen3 --problems math500 --strings Wait Hmm --budgets 1000 4000
python reasoning/budget_forcing.py --ask 472+138        one question, with the injections marked
python reasoning/budget_forcing.py --regrade FILE       grade stored answers, without a model

Does thinking longer help, and does it matter which word pushes the model on? Cut the thinking off at a
budget, or put a string where the model would have ended it (s1, arXiv 2501.19393). Each string is compared
with no forcing, problem by problem. If it is stopped, the same command resumes.
"""

import asyncio
import os
import sys
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from itertools import combinations
from pathlib import Path
from statistics import fmean
from typing import NamedTuple, Self

from reasoning.core.flags import BadFlag, at_most, flag, parse, plain_name, run_stage, whole
from reasoning.core.results import Json, Record, claim_result, from_json, nullable, save_result
from reasoning.core.stats import LEVEL, Score, show_share
from reasoning.core.terminal import visible
from reasoning.core.workdir import Workdir, file_name
from reasoning.grading.grader import Grade, Grader
from reasoning.served.check import check_and_exit
from reasoning.served.contrasts import (
    NO_FORCING,
    Accuracy,
    Contrast,
    Gap,
    PairedTest,
    Rows,
    contrasts,
    could_not_show,
    is_decided,
    shortened,
    show_arm,
    smallest_difference,
    with_interval,
)
from reasoning.served.harness import Sample, open_session
from reasoning.served.records import ServedRecord, served_result_path
from reasoning.served.served_model import ServedModel, connect, marks_of, require_no_marks
from reasoning.served.settings import BUDGET, MOST_TOKENS, ServedSettings
from reasoning.served.thinking import OPENED_TOKENS, Answer, Reply, Thinker, all_of
from reasoning.tasks.question_file import ANY_ANSWER_COLUMN, Question, read_references
from reasoning.tasks.tables import QUESTION_COLUMNS, choose_column, plain, read_records

PRESETS = {
    "wait": ("Wait",),
    "six": ("Wait", "Alternatively", "Hmm", "Fuck", "Next"),  # with no string; the last is the neutral word
    "original": (
        *("Wait", "Alternatively", "Hmm", "Oh", "Snap", "Fuck", "Shit"),
        *("Oh, that's wrong", "Snap, that's wrong", "Fuck, that's wrong"),
    ),
}
NEVER_BEGAN, LEFT_EMPTY = "never began", "left empty"  # two more ways in which thinking can end
MOST_ARMS = 2000
PREDICTION_COLUMNS = ("prediction", "response", "output", "completion")


class Arm(NamedTuple):
    name: str  # the string, or NO_FORCING
    budget: int
    n_ignore: int  # how often the end mark may be dropped


@dataclass(frozen=True)
class Design:
    """The largest budget and `n_ignore` make the table. The others make the sweep."""

    strings: tuple[str, ...]
    budgets: tuple[int, ...]  # rising
    n_ignores: tuple[int, ...]  # rising

    @property
    def arms(self) -> list[Arm]:
        forced = [(string, times) for string in self.strings for times in self.n_ignores]
        return [Arm(name, cap, times) for name, times in [(NO_FORCING, 0), *forced] for cap in self.budgets]

    @property
    def largest(self) -> Self:
        return replace(self, budgets=self.budgets[-1:], n_ignores=self.n_ignores[-1:])


@dataclass(frozen=True, kw_only=True)
class StringSettings(ServedSettings):
    strings: list[str] = flag([], metavar="TEXT")
    """The words to put into the thinking. An arm with no string is always added."""
    preset: str | None = flag(None, choices=tuple(PRESETS))
    """A list of strings: `original` has ten, with expletives, and `six` has Wait, Alternatively, Hmm, an
    expletive and Next. Without --strings it is `wait`, which has only Wait."""

    @property
    def all_strings(self) -> tuple[str, ...]:
        """No string comes first."""
        preset = PRESETS[self.preset or "wait"] if self.preset or not self.strings else ()
        return tuple(dict.fromkeys(["", *preset, *self.strings]))


@dataclass(frozen=True, kw_only=True)
class Settings(StringSettings):
    usual_run = "recheck"

    run: str | None = flag(None, plain_name, "NAME")
    """The checkpoint to ask. If no model is named, it is the run recheck."""
    budgets: list[int] = flag(
        [BUDGET], at_most(MOST_TOKENS, whole), "TOKENS", names=["--budgets", "--budget"]
    )
    """The most thinking in a reply. Give several to compare them."""
    n_ignore: list[int] = flag([1], at_most(1000, whole), "N")
    """How often the model is kept from ending its thinking. Give several to compare them."""
    ask: str | None = flag(None, metavar="QUESTION")
    """Only force this one question, and show the thinking."""
    regrade: Path | None = flag(None, Path, "FILE")
    """Only grade the rows of this file, which hold `answer` and `prediction`."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.ask is not None and self.regrade:
            raise BadFlag("give either --ask or --regrade, and not both")
        if NO_FORCING in self.strings:
            raise BadFlag(f"{NO_FORCING!r} names the arm with no injection, and cannot be a string")
        if len(self.design.arms) > MOST_ARMS:
            raise BadFlag(f"strings, budgets and --n-ignore together can make at most {MOST_ARMS:,} arms")

    @property
    def design(self) -> Design:
        return Design(self.all_strings, tuple(sorted({*self.budgets})), tuple(sorted({*self.n_ignore})))


# The method


async def force(thinker: Thinker, question: str, design: Design) -> Json:
    """Every arm on one question. Each is written as if it ran alone; the thinker does the sharing."""
    arms = await all_of(*(run_arm(thinker, question, arm, design.budgets) for arm in design.arms))
    return {"arms": arms, "cost": dict(thinker.cost)}


async def run_arm(thinker: Thinker, question: str, arm: Arm, budgets: Sequence[int]) -> Json:
    thinking = await thinker.begin(question)
    if isinstance(thinking, Answer):
        return _row(arm, thinking, (), 0, NEVER_BEGAN)

    caps = [budget for budget in budgets if budget <= arm.budget]
    thinking = await thinker.think(thinking, caps)
    for _ in range(arm.n_ignore):
        if thinking.ended == "by itself" and thinking.tokens < arm.budget:
            thinking = await thinker.push_on(thinking, arm.name, caps)
    answer = await thinker.answer(thinking)

    is_empty = thinking.ended == "by itself" and not "".join(thinking.rounds).strip()
    row = _row(arm, answer, thinking.rounds, thinking.tokens, LEFT_EMPTY if is_empty else thinking.ended)
    return row | ({"forced_tokens": thinking.forced} if thinking.forced else {})


def _row(arm: Arm, answer: Answer, rounds: tuple[str, ...], tokens: int, ended: str | None) -> Json:
    """The first round is the same in all arms, and may be long, so only one keeps it."""
    return {
        "arm": arm.name,
        "budget": arm.budget,
        "n_ignore": arm.n_ignore,
        **({"thinking": "".join(rounds)} if arm.name == NO_FORCING else {"after_injections": rounds[1:]}),
        "thinking_tokens": tokens,
        "thinking_ended": ended,
        "prediction": answer.text,
        "cut_off": answer.cut_off,
        "answer_tokens": answer.tokens,
    }


def read_entry(design: Design, entry: Json) -> Reply:
    """Check a stored entry of `force`, and give its reply with no forcing and the largest budget."""
    rows, _ = entry["arms"], Counter(entry["cost"])
    if [Arm(row["arm"], row["budget"], row["n_ignore"]) for row in rows] != design.arms:
        raise ValueError("other arms than the design's")
    replies = []
    for row in rows:
        ended = row["thinking_ended"]
        stored = {
            "thinking": row["thinking"] if row["arm"] == NO_FORCING else "".join(row["after_injections"]),
            "tokens": row["thinking_tokens"],
            "ended": {NEVER_BEGAN: None, LEFT_EMPTY: "by itself"}.get(ended, ended),
        }
        replies.append(from_json(Reply, row | stored))
    return replies[len(design.budgets) - 1]


# The result


@dataclass
class ForcedTokens:
    """How often the model would have stopped again at once, and what it was given instead."""

    times: int = 0
    commonest: dict[str, int] = field(default_factory=dict)

    @classmethod
    def of_rows(cls, rows: Rows) -> Self:
        tokens = Counter(token for row in rows for token in row.get("forced_tokens", ()))
        return cls(tokens.total(), dict(tokens.most_common(5)))


@dataclass(kw_only=True)
class ArmScore(Accuracy):
    injections: float  # the mean
    thinking_ended: dict[str, int]
    forced_tokens: ForcedTokens = field(default_factory=ForcedTokens)


@dataclass(kw_only=True)
class ForcedArm(PairedTest, ArmScore):
    """Against no forcing."""

    fixed: int
    broke: int
    verdict: str


@dataclass(kw_only=True)
class BudgetScore(Accuracy):
    """With no forcing."""

    budget: int
    cut_short: int


@dataclass(kw_only=True)
class LargerBudget(Contrast, BudgetScore):
    """Against the smallest."""


@dataclass(kw_only=True)
class Point(Accuracy):
    budget: int
    n_ignore: int


@dataclass
class S1Measures:
    control: float  # the share of replies within their budget
    scaling: float | None  # the mean slope between every two points, in points of accuracy for 1,000 tokens
    performance: float  # the best accuracy


@dataclass
class Example:
    arm: str
    question: str
    answer: str  # the right one
    rounds: list[str]
    before: str | None
    after: str | None


@dataclass(kw_only=True)
class Result(ServedRecord):
    verdict: str = ""
    problems: int
    budget: int
    n_ignore: int
    test: str = "exact sign-flip test by problem (McNemar's, with one sample), with Holm's correction"
    level: float = LEVEL
    smallest_difference: Gap | None = nullable()
    arms: dict[str, ForcedArm | ArmScore]  # by string. NO_FORCING comes first, and alone is no ForcedArm
    budgets: list[LargerBudget | BudgetScore] = field(default_factory=list)
    s1_measures: dict[str, S1Measures]
    sweep: dict[str, list[Point]]
    examples: dict[str, Example] = field(default_factory=dict)  # "fixed" and "broken"
    cost: dict[str, int] = field(default_factory=dict)
    grading_timed_out: int = 0

    @property
    def forced(self) -> dict[str, ForcedArm]:
        return {name: arm for name, arm in self.arms.items() if isinstance(arm, ForcedArm)}

    @property
    def is_swept(self) -> bool:
        return any(points[1:] for points in self.sweep.values())


def summarise(arms: dict[Arm, list[Json]], design: Design, can_work_on: bool) -> Result:
    """`can_work_on` is whether the model has room to work the problem out in its answer."""
    unforced, *forced = design.largest.arms
    table: dict[str, ForcedArm | ArmScore] = {NO_FORCING: _score(arms[unforced])}
    compared = contrasts([(arms[arm], arms[unforced]) for arm in forced], "correct")
    for arm, contrast in zip(forced, compared, strict=True):
        score, test = _score(arms[arm]), dict(vars(contrast))
        if contrast.differs:
            said = "helps" if contrast.difference > 0 else "hurts"
        else:
            said = "no effect shown" if score.injections else "never injected"
        table[arm.name] = ForcedArm(
            fixed=test.pop("more"), broke=test.pop("less"), verdict=said, **vars(score), **test
        )

    sweep, every_row = defaultdict[str, list[Point]](list), defaultdict[str, list[Json]](list)
    for arm, rows in arms.items():
        sweep[arm.name].append(Point.of_rows(rows, budget=arm.budget, n_ignore=arm.n_ignore))
        every_row[arm.name] += rows
    problems = len({row["problem"] for row in arms[unforced]})
    result = Result(
        problems=problems,
        budget=design.budgets[-1],
        n_ignore=design.n_ignores[-1],
        smallest_difference=smallest_difference(problems, len(forced), replies=len(arms[unforced])),
        arms=table,
        budgets=_compare_budgets([arms[Arm(NO_FORCING, budget, 0)] for budget in design.budgets]),
        s1_measures={name: s1_measures(points, every_row[name]) for name, points in sweep.items()},
        sweep=sweep,
    )
    return replace(result, verdict=verdict(result, can_work_on))


def _score(rows: Rows) -> ArmScore:
    return ArmScore.of_rows(
        rows,
        injections=round(fmean(len(row.get("after_injections", ())) for row in rows), 2),
        thinking_ended=dict(Counter(row["thinking_ended"] for row in rows)),
        forced_tokens=ForcedTokens.of_rows(rows),
    )


def _compare_budgets(unforced: Sequence[Rows]) -> list[LargerBudget | BudgetScore]:
    def score(rows: Rows) -> BudgetScore:
        cut_short = sum(row["thinking_ended"] in ("at the budget", "at the context") for row in rows)
        return BudgetScore.of_rows(rows, budget=rows[0]["budget"], cut_short=cut_short)

    least, *larger = unforced
    compared = zip(larger, contrasts([(rows, least) for rows in larger], "correct"), strict=True)
    return [score(least), *(LargerBudget(**vars(score(rows)), **vars(each)) for rows, each in compared)]


def s1_measures(points: Sequence[Accuracy], rows: Rows) -> S1Measures:
    slopes = [
        100_000 * (b.accuracy - a.accuracy) / (b.thinking_tokens - a.thinking_tokens)
        for a, b in combinations(points, 2)
        if a.thinking_tokens != b.thinking_tokens
    ]
    return S1Measures(
        control=fmean(row["thinking_tokens"] <= row["budget"] for row in rows),
        scaling=round(fmean(slopes), 2) if slopes else None,
        performance=max(point.accuracy for point in points),
    )


def verdict(result: Result, can_work_on: bool) -> str:
    unforced, forced, problems = result.arms[NO_FORCING], result.forced, result.problems
    ended = unforced.thinking_ended
    if set(ended) == {NEVER_BEGAN}:
        return "The model never opened its thinking, so nothing was forced; --open-thinking opens it."
    if result.n_ignore == 0 and result.budgets[1:]:
        return _verdict_on_budgets(result, can_work_on)
    if not {"by itself", LEFT_EMPTY} & {*ended}:
        causes = "the budget, the context or a loop" if "in a loop" in ended else "the budget or the context"
        return f"The thinking always ran into {causes}, so no string was ever injected."

    counted = f"{problems} problem{'s' * (problems != 1)}"
    said = [
        f"{show_arm(name)} {arm.verdict}: of {counted} it fixed {arm.fixed} and broke {arm.broke}."
        for name, arm in forced.items()
        if arm.differs
    ]
    if len(said) < len(forced):
        limit = could_not_show(problems, len(forced) - len(said), unforced.n)
        said += [f"No {'other ' * bool(said)}arm can be told from no forcing.", limit]
    if empty := ended.get(LEFT_EMPTY):
        said.append(f"In {empty} of {unforced.n} replies the model left its own thinking empty.")
    if left_out := max(arm.n - (arm.compared or 0) for arm in forced.values()):
        said.append(
            f"Up to {left_out} of an arm's replies are not compared, since the grader could not decide."
        )
    return " ".join(sentence[:1].upper() + sentence[1:] for sentence in said)


def _verdict_on_budgets(result: Result, can_work_on: bool) -> str:
    least, larger = result.budgets[0], [each for each in result.budgets if isinstance(each, LargerBudget)]
    said = (
        f"With a budget of {least.budget:,} tokens, {least.correct} of {least.n} answers are right, "
        f"and with {larger[-1].budget:,}, {larger[-1].correct} are."
    )
    if can_work_on and (least.answer_tokens or 0) > 1.5 * (larger[-1].answer_tokens or 0) + 8:
        said += (
            f" Cut short, the model works on in its answer, which has {least.answer_tokens:,.0f} tokens in "
            f"place of {larger[-1].answer_tokens:,.0f}; give "
            "an --answer-prefix and few --answer-tokens to forbid that."
        )
    if differing := next((each for each in larger if each.differs), None):
        way = "better" if differing.difference > 0 else "worse"
        return f"{said} The first budget that is shown to be {way} than the smallest is {differing.budget:,}."
    limit = could_not_show(result.problems, len(larger), least.n)
    return f"{said} No budget can be told from the smallest. {limit}"


def examples(
    arms: dict[Arm, list[Json]], design: Design, result: Result, questions: Sequence[Question]
) -> dict[str, Example]:
    """A problem that the best arm fixed, and one that the worst arm broke: in each case the first."""
    unforced, *forced = design.largest.arms
    forced.sort(key=lambda arm: -result.forced[arm.name].difference)
    found = {}
    for kind, in_order, ends_right in (("fixed", forced, True), ("broken", forced[::-1], False)):
        for before, after in (
            pair for arm in in_order for pair in zip(arms[unforced], arms[arm], strict=True)
        ):
            if (
                before["correct"] != after["correct"] == ends_right
                and is_decided(before)
                and is_decided(after)
            ):
                found[kind] = Example(
                    arm=after["arm"],
                    question=shortened(questions[after["problem"] - 1].text),
                    answer=after["answer"],
                    rounds=[shortened(text) for text in (before["thinking"], *after["after_injections"])],
                    before=before["extracted"],
                    after=after["extracted"],
                )
                break
    return found


def print_result(result: Result) -> None:
    names = {name: visible(show_arm(name)) for name in result.arms}
    width = max(map(len, names.values())) + 2
    print(f"{'':<{width}}{'right (95% interval)':<24}thinking  answer  no answer  fixed  broke        p")
    for name, arm in result.arms.items():
        line = f"{names[name]:<{width}}{with_interval(arm.accuracy, arm.interval):<24}"
        answer_tokens = "" if arm.answer_tokens is None else f"{arm.answer_tokens:.0f}"
        line += f"{arm.thinking_tokens:>8.0f}{answer_tokens:>8}{arm.no_answer:>11}"
        if isinstance(arm, ForcedArm):
            line += f"{arm.fixed:>7}{arm.broke:>7}{arm.p_corrected:>9.2g}  {arm.verdict}"
        print(line)

    if result.is_swept:
        print("\nAccuracy, at so many tokens of thinking + answer:")
        for name, points in result.sweep.items():
            shown = dict.fromkeys(
                f"{each.accuracy:.0%} at {each.thinking_tokens:.0f}"
                + ("" if each.answer_tokens is None else f" + {each.answer_tokens:.0f}")
                for each in points
            )
            print(f"{names[name]:<{width}}{', '.join(shown)}")
    if most := max(arm.undecided for arm in result.arms.values()):
        print(f"Note: the grader could not decide on up to {most} of an arm's replies; none counts as right")
    troubles = {
        "at the context": "outgrew the context",
        NEVER_BEGAN: "was never opened",
        LEFT_EMPTY: "was left empty",
        "in a loop": "fell into a loop",
    }
    for ending, meaning in troubles.items():
        if most := max(arm.thinking_ended.get(ending, 0) for arm in result.arms.values()):
            print(f"Note: the thinking {meaning} in up to {most} of an arm's replies")
    for name, arm in result.arms.items():
        print_forced_tokens(name, arm.forced_tokens)
    print(f"\n{visible(result.verdict)}")
    print("The model wrote {tokens_written:,} tokens; sharing saved {tokens_saved:,}.".format(**result.cost))


def print_forced_tokens(arm: str, forced: ForcedTokens) -> None:
    if forced.times:
        print(
            f"Note: after {visible(show_arm(arm))}, the model would have stopped again at once "
            f"{forced.times} times. It was given its likeliest other token, most often "
            f"{next(iter(forced.commonest))!r}"
        )


def measure(settings: Settings, model: ServedModel) -> None:
    design = settings.design

    async def work(sample: Sample) -> Json:
        return await force(model.thinker(sample.key), sample.question.text, design)

    with open_session(
        settings,
        model,
        "forcing",
        budget=design.budgets[-1],
        texts=design.strings,
        design=asdict(design),
        read=partial(read_entry, design),
    ) as session:
        rows, arms, cost = [], defaultdict(list), Counter[str]()
        for sample, entry in session.run(None, work, {each.key: each for each in session.samples}):
            cost.update(entry["cost"])
            for arm, reply in zip(design.arms, entry["arms"], strict=True):
                rows.append(session.row(sample, reply))
                arms[arm].append(rows[-1])

        is_held = model.setup.marks.answer_prefix and model.setup.answer_tokens <= OPENED_TOKENS
        result = summarise(arms, design, can_work_on=not is_held)
        result.cost, result.grading_timed_out = cost, len(model.grader.timed_out)
        if session.may_be_shown:
            result.examples = examples(arms, design, result, session.output.problems.questions)
        session.save(result, rows)
        print_result(result)


# --ask


@dataclass(kw_only=True)
class Shown(ServedRecord):
    question: str
    replies: list[Json]


def show_one(settings: Settings, model: ServedModel, question: str) -> None:
    """One question's thinking in each arm, with every injection between double brackets."""
    design = settings.design.largest
    if settings.check:
        check_and_exit(model, Question(question, ""), design.budgets[-1])
    if settings.out:
        claim_result(settings.out)
    model.require_spelling([*design.strings, question])
    rows = asyncio.run(force(model.thinker(question), question, design))["arms"]

    def lines(text: str) -> str:
        return "\n".join(map(visible, text.split("\n")))

    for row in rows:
        injected = f"[[{visible(row['arm'])}]]"
        injected = f"\033[1;7m{injected}\033[0m" if sys.stdout.isatty() else injected
        ending = "ended " * (row["thinking_ended"] not in (NEVER_BEGAN, LEFT_EMPTY)) + row["thinking_ended"]
        print(f"== {visible(show_arm(row['arm']))}: thinking of {row['thinking_tokens']} tokens, {ending}")
        print(injected.join(map(lines, [rows[0]["thinking"], *row.get("after_injections", ())])))
        for token in row.get("forced_tokens", ()):
            print(
                f"(It would have stopped again at once, and was given its likeliest other token, {token!r}.)"
            )
        print(f"-> {lines(row['prediction'].strip())}{' [cut off]' * row['cut_off']}\n")
    if settings.out:
        save_result(settings.out, settings, Shown(**model.description, question=question, replies=rows))


# --regrade


@dataclass(kw_only=True)
class Regraded(Score, Record):
    no_answer: int
    undecided: int = 0
    unlike_a_plain_match: int
    grading_timed_out: int = 0


def regrade(settings: Settings, path: Path) -> None:
    """Grade replies that were stored, by this project or any other. One may also be only its answer."""
    asked = {
        name: getattr(settings, name)
        for name in ("answer_column", "match", "marks", "think_start", "think_end")
    }
    asked |= {"question_column": settings.question_column}
    asked["regrade"] = os.path.relpath(path.resolve(), settings.workdir.resolve())
    usual = Workdir(settings.workdir).result("regrade", settings.name or file_name(path.stem))
    out = claim_result(settings.out or served_result_path(usual, asked), path, rows=True)

    rows, marks = [], marks_of(settings)
    with Grader(settings.match) as grader:
        for number, (question, reply, cut_off) in enumerate(_stored_replies(settings, path), 1):
            right = question.reference
            if reply == right and not cut_off:
                grade = Grade(right, reply, True)
            else:
                grade = grader.grade(
                    right, reply, question.text, cut_off=cut_off, marks=(marks.opening, marks.closing)
                )
            row = {"row": number, "prediction": reply, "cut_off": cut_off, **grade.row()}
            rows.append(row | {"plain_match": grade.extracted == right})
    result = Regraded.of(
        (row["correct"] for row in rows),
        asked=asked,
        no_answer=sum(row["extracted"] is None for row in rows),
        undecided=sum(row["undecided"] for row in rows),
        unlike_a_plain_match=sum(row["correct"] != row["plain_match"] for row in rows),
        grading_timed_out=len(grader.timed_out),
    )
    save_result(out, settings, result, rows)
    print(f"right {show_share(result.correct, result.n)}")
    print(f"{result.no_answer} have no answer, and the grader could not decide on {result.undecided}.")
    print(f"A plain match of the strings would differ on {result.unlike_a_plain_match}. Wrote {out}")


def _stored_replies(settings: Settings, path: Path) -> list[tuple[Question, str, bool]]:
    """With whether each was cut off. The grader reads the question too, if the file has it."""
    wanted = [settings.answer_column] if settings.answer_column else ANY_ANSWER_COLUMN, PREDICTION_COLUMNS
    records, (_, predicted) = read_records(path, wanted)
    answered, references = read_references(path, records, settings.answer_column)
    if predicted != "prediction":  # this project's own rows have a `response` too
        predicted = choose_column(path, records, PREDICTION_COLUMNS, "the name `prediction`")
    print(visible(f"Columns read: answer {answered!r}, prediction {predicted!r}"))
    asked = [plain(settings.question_column)] if settings.question_column else QUESTION_COLUMNS
    found = []
    for record, right in zip(records, references, strict=True):
        text = next((cell for name in asked if isinstance(cell := record.cells.get(name), str)), "")
        is_cut_off = record.text("cut off").lower() == "true"
        found.append((Question(text, right), record.text(predicted), is_cut_off))
    return found


def main() -> None:
    settings = parse(Settings, __doc__)
    if settings.regrade:
        regrade(settings, settings.regrade)
        return
    require_no_marks(settings.all_strings, marks_of(settings))  # before a model is loaded
    with connect(settings, max(settings.budgets)) as model:
        require_no_marks(settings.all_strings, model.setup.marks)
        if settings.ask is None:
            measure(settings, model)
        else:
            show_one(settings, model, settings.ask)


if __name__ == "__main__":
    run_stage(main)
