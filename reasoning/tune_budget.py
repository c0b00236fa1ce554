"""python reasoning/tune_budget.py --llama-server URL --problems mine.csv --max-loss 0.05
python reasoning/tune_budget.py --llama-server URL --problems more.csv --verify
python reasoning/tune_budget.py --replay traces.jsonl

How far can a model's thinking be capped? Let it think once on each problem, cut that thinking at each cap as
a server would, and leave the answer free. Of the caps that are shown to lose less than --max-loss, recommend
the one with the fewest tokens. If it is stopped, the same command resumes.
"""

import os
from argparse import SUPPRESS
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import asdict, dataclass, replace
from functools import partial
from math import ceil, inf, sqrt
from pathlib import Path
from statistics import NormalDist, fmean
from typing import Any

from reasoning.core.errors import DamagedFile, UserError, note
from reasoning.core.flags import BadFlag, at_most, between, flag, parse, run_stage, whole
from reasoning.core.results import Json, claim_result, from_json, read_rows, save_result
from reasoning.core.stats import LEVEL
from reasoning.core.terminal import print_table, visible
from reasoning.core.workdir import Workdir, file_name
from reasoning.served import caps
from reasoning.served.cap_check import check_cap
from reasoning.served.caps import NO_CAP, OFF, THINKING_OFF, Cap, Outcome, by_problem
from reasoning.served.contrasts import Rows, with_interval
from reasoning.served.harness import Sample, Session, open_session
from reasoning.served.marks import Marks
from reasoning.served.problem_sets import DRAWN, SUMS, choose_problems
from reasoning.served.progress import read_reply
from reasoning.served.records import ServedRecord, served_result_path
from reasoning.served.served_model import QUESTION, ServedModel, connect, marks_of, require_no_marks
from reasoning.served.settings import MOST_TOKENS, ServedSettings, tokens
from reasoning.served.thinking import Answer, Reply, Thinker, digest
from reasoning.served.traces import read_traces

import numpy as np
from scipy.optimize import brentq

BUDGETS = (0, 16, 32, 64, 128, 192, 256, 384, 512, 768, 1024, 1536, 2048, 3072, 4096, 6144, 8192, 12288)
MESSAGES = (
    "",
    "\n\nI have thought enough, and will now write my answer.\n",
    "\n\nTime is up, so I will state only my final answer, with no more working.\n",
)
_ASKED_TWICE = 100  # problems, if there are no references
_SAMPLING = ("temperature", "top_p", "system", "template_kwargs", "instruction")
_RECOMMENDED = -1  # as the value of --verify


@dataclass(frozen=True, kw_only=True)
class Settings(ServedSettings):
    needs_references = False

    max_loss: float = flag(0.05, between(0.001, 0.5), "SHARE")
    """The loss of accuracy that you accept, where 0.05 is 5 points. If the problems have no references, it is
    the share of answers that may change."""
    budgets: list[int] = flag([*BUDGETS], at_most(MOST_TOKENS, whole), "TOKENS")
    """The caps to try."""
    messages: list[str] = flag([], metavar="TEXT")
    """Your own closing messages, in place of a bare cut and our two. "" is a bare cut. With fewer messages,
    fewer problems are needed."""
    most_thinking: int = flag(16384, tokens, "TOKENS")
    """Where thinking with no cap is given up. Such a reply counts against every cap."""
    answer_tokens: int = flag(4096, tokens, "N")
    verify: int | None = flag(None, at_most(MOST_TOKENS, whole), "CAP", nargs="?", const=_RECOMMENDED)
    """Send fresh problems through the server's own chat route, with the recommended cap. Or name a cap, and
    give its closing message as --messages."""
    replay: Path | None = flag(None, Path, "FILE")
    """Ask no model, and choose from the rows of this file, which hold problem, sample, budget (empty for no
    cap), message, tokens and correct."""

    answer_prefix: str | None = flag("", help=SUPPRESS)

    def __post_init__(self) -> None:
        if self.replay and (self.back_end or self.run or self.problems or self.verify is not None):
            raise BadFlag("--replay asks no model, so give it no model, no --problems and no --verify")
        if self.verify is not None and (self.hf or not self.back_end):
            raise BadFlag("--verify needs a server, as in --llama-server URL")
        if self.verify not in (None, _RECOMMENDED) and self.messages[1:]:
            raise BadFlag("a cap that you name for --verify takes only one of --messages")
        if self.answer_prefix:
            raise BadFlag("a server leaves the answer free, so leave out --answer-prefix")
        if min(self.budgets) >= self.most_thinking:
            raise BadFlag("no cap is below --most-thinking; raise that, or give lower --budgets")
        super().__post_init__()


# The choice. Each way of cutting is tried from the highest cap down, until one is not shown to be safe. A
# false promise then needs the first unsafe cap of some way to pass its test. So the ways share the 5% chance
# of that, and the number of caps costs nothing, whether or not accuracy falls steadily with them.


def score_of(losses: np.ndarray, limit: float) -> float:
    """By how many standard errors the mean of these losses, each from -1 to 1, lies under the limit.

    The variance is that of the likeliest distribution whose mean is the limit, so it allows for losses that
    happened not to be seen. With one sample of each problem, this is Tango's score test (Statistics in
    Medicine 17, 1998). A quarter of a problem is taken off, without which its error can reach 7%.
    """
    gaps, steepest = limit - losses, (1 - 1e-9) / (1 - limit)
    if gaps.sum() <= 0.25:
        return 0.0

    def slope(tilt: float) -> float:
        return (gaps / (1 + tilt * gaps)).sum()

    tilt = steepest if slope(steepest) >= 0 else brentq(slope, 0, steepest)
    chances = 1 / (len(gaps) * (1 + tilt * gaps))  # what they leave of 1 is the chance of an unseen loss of 1
    variance = chances @ gaps**2 + (1 - chances.sum()) * (1 - limit) ** 2
    return float((gaps.sum() - 0.25) / sqrt(len(gaps) * variance))


def problems_needed(losses: np.ndarray, limit: float, bar: float) -> int | None:
    """For the score to reach the bar, if further problems go as these did. None if no number would do."""
    score = score_of(losses, limit)
    return max(len(losses) + 1, ceil(len(losses) * (bar / score) ** 2)) if score else None


def bar_for(ways: int) -> float:
    return NormalDist().inv_cdf(1 - LEVEL / ways)


Measure = Callable[[Sequence[Cap]], Mapping[Cap, Rows]]


def try_caps(candidates: Sequence[Cap], uncapped: Rows, measure: Measure, max_loss: float) -> list[Outcome]:
    """No cap is measured once a higher one of its way has failed."""
    ways, right = {cap.way for cap in candidates}, by_problem(uncapped, "counts_as_right")
    bar, outcomes = bar_for(len(ways)), []
    for budget in sorted({cap.budget or 0 for cap in candidates}, reverse=True):
        for cap, rows in measure([c for c in candidates if c.budget == budget and c.way in ways]).items():
            losses = np.array([right[at] - own for at, own in by_problem(rows, "counts_as_right").items()])
            is_safe = score_of(losses, max_loss) >= bar
            outcomes.append(outcome := replace(Outcome.of(cap, rows), loss=losses.mean(), is_safe=is_safe))
            if not is_safe:
                outcome.problems_needed = problems_needed(losses, max_loss, bar)
                ways.remove(cap.way)
    return outcomes


@dataclass(kw_only=True)
class Recommended:
    budget: int | None  # None: no cap is shown to be safe and to save tokens
    message: str
    thinking_off: bool
    tokens: float
    saving: float  # as a share of the tokens with no cap
    loss_bound: float  # it holds with 95% confidence, and that allows for the choice among the caps


@dataclass(kw_only=True)
class Result(ServedRecord):
    verdict: str
    recommended: Recommended
    how_to_set: dict[str, str]
    problems: int
    has_references: bool = True
    uncapped: Outcome
    uncapped_again: Outcome | None = None  # with no references: a second reply, against the first
    unknown: int = 0  # uncapped replies that are not known to be right or wrong, and count as right
    candidates: list[Outcome]

    @property
    def chosen(self) -> Outcome:
        wanted = Cap(self.recommended.budget, self.recommended.message, self.recommended.thinking_off)
        return next((each for each in self.candidates if each.cap == wanted), self.uncapped)

    @property
    def by_way(self) -> dict[str, list[Outcome]]:
        """Under short names, in which the messages are numbered."""
        messages = [*dict.fromkeys(each.message for each in self.candidates if each.message)]
        found: dict[str, list[Outcome]] = {}
        for each in (self.uncapped, *self.effective):
            name = f"message {messages.index(each.message) + 1}" if each.message else each.cap.way
            found.setdefault(name, []).append(each)
        return found

    @property
    def effective(self) -> list[Outcome]:
        """Without the safe caps that no thinking reached."""
        same = (True, self.uncapped.tokens, self.uncapped.accuracy)
        return [each for each in self.candidates if (each.is_safe, each.tokens, each.accuracy) != same]


def conclude(uncapped: Rows, outcomes: list[Outcome], max_loss: float, marks: Marks, **more: Any) -> Result:
    free = Outcome.of(NO_CAP, uncapped)
    best = min([free, *(each for each in outcomes if each.is_safe)], key=lambda each: each.tokens)
    result = Result(
        verdict="",
        recommended=Recommended(
            **asdict(best.cap),
            tokens=best.tokens,
            saving=round(1 - best.tokens / free.tokens, 4) if free.tokens else 0.0,
            loss_bound=0.0 if best is free else max_loss,
        ),
        how_to_set={} if best is free else caps.how_to_set(best.cap, marks),
        problems=len(by_problem(uncapped, "tokens")),
        uncapped=free,
        unknown=sum(row["counts_as_right"] > row["correct"] for row in uncapped),
        candidates=outcomes,
        **more,
    )
    return replace(result, verdict=verdict(result, max_loss))


def verdict(result: Result, max_loss: float) -> str:
    best, free, points = result.chosen, result.uncapped, f"{100 * max_loss:g}"
    promise = f"loses under {points} points of accuracy"
    promise = promise if result.has_references else f"changes under {points}% of the answers"
    if best is not free:
        closed = f"close it with the message {best.message!r}" if best.message else "write no closing message"
        advice = f"Cap the thinking at {best.budget:,} tokens, and {closed}"
        said = [
            f"{'Switch thinking off' if best.thinking_off else advice}.",
            f"That saves {result.recommended.saving:.0%} of the tokens, with {best.tokens:,.0f} in place of "
            f"{free.tokens:,.0f}, and {promise}, with 95% confidence.",
        ]
    elif any(each.is_safe for each in result.effective):
        said = [f"Leave the thinking uncapped: each cap that {promise} costs at least as many tokens."]
    else:
        said = [f"These {result.problems:,} problems do not show of any cap that it {promise}."]

    stopped = [each for each in result.candidates if each.is_safe is False]
    hopeful = [each for each in stopped if each.problems_needed and each.tokens <= best.tokens]
    if hopeful:
        nearest = min(hopeful, key=lambda each: each.problems_needed or inf)
        said.append(
            f"They cannot decide on {nearest.cap}; about {nearest.problems_needed:,} problems would, "
            "if more went as these did."
        )
    elif best is free and stopped and all(each.loss >= max_loss for each in stopped):
        said.append(
            "Where each search stopped, the loss seems too large, so more problems would hardly help."
        )
    if best is not free and best.second_end_marks:
        said.append(f"In {best.second_end_marks} replies, it left a second end mark in the answer.")
    if again := result.uncapped_again:
        said.append(f"With no cap, two replies to one problem differ in {1 - again.accuracy:.1%} of cases.")
    if result.unknown:
        said.append(
            f"With no cap, {result.unknown} replies were cut off or had no answer that could be judged. They "
            "count against every cap; more --most-thinking or --answer-tokens may finish them."
        )
    return " ".join(said)


# Asking the model


async def think_once(thinker: Thinker, question: str, budgets: Sequence[int], most: int) -> Json:
    """The reply with no cap. `cuts` has, for each cap that its thinking reached, the characters before it."""
    thinking, cuts = await thinker.begin(question), {}
    if isinstance(thinking, Answer):
        return _entry(thinking, thinking="", tokens=0, cuts={})
    for draw, budget in enumerate([*budgets, most]):
        thinking = await thinker.fork(draw).think(replace(thinking, ended=None), [budget])
        if thinking.ended != "at the budget":
            break
        cuts[str(budget)] = len(thinking.rounds[0])
    answer = Answer("", True) if thinking.ended == "at the budget" else await thinker.answer(thinking)
    return _entry(
        answer, thinking=thinking.rounds[0], tokens=thinking.tokens, ended=thinking.ended, cuts=cuts
    )


async def branch(thinker: Thinker, question: str, own: Json, cap: Cap, off: Callable[[str], str]) -> Json:
    """A server writes the message and the bare end mark, with no line breaks of its own."""
    if cap.thinking_off:
        prompt = await thinker.threads.run(off, question + thinker.setup.instruction)
        return _entry(await thinker.answer_to(prompt, await thinker.count(prompt)), thinking="", tokens=0)
    opened = await thinker.open(question, read_reply(own))
    assert opened
    kept = opened.plus(own["thinking"][: own["cuts"][str(cap.budget)]], cap.budget or 0)
    answer = await thinker.answer(replace(kept.inject(cap.message), ended="by itself"))
    return _entry(answer, thinking="", tokens=kept.tokens)


def _entry(answer: Answer, **more: Any) -> Json:
    return {"prediction": answer.text, "cut_off": answer.cut_off, "answer_tokens": answer.tokens, **more}


@dataclass
class _Branches:
    replies: list[Reply]


def read_entry(entry: Json) -> object:
    return from_json(_Branches, entry) if "replies" in entry else read_reply(entry)


def graded(session: Session, sample: Sample, cap: Cap, reply: Json, free: Json | None = None) -> Json:
    """A row. `free` is that of the same sample with no cap, which stands in for a missing reference.

    What is unknown counts against the cap: an uncapped reply as right, and a capped one as wrong.
    """
    model, text, question = session.model, reply["prediction"], sample.question
    reference = question.reference or (free and free["extracted"]) or ""
    grade = model.grade(text, reply["cut_off"], replace(question, reference=reference))
    row = {
        "problem": sample.problem,
        "sample": sample.number,
        **asdict(cap),
        "question_hash": digest(question.text),
    }
    row |= {name: reply[name] for name in ("prediction", "cut_off", "answer_tokens")} | grade.row()
    row |= {"thinking_tokens": reply["tokens"], "tokens": reply["tokens"] + reply["answer_tokens"]}
    row["second_end_mark"] = any(mark in text for mark in model.setup.marks.stops)
    if not reference:
        row |= {"correct": not free and grade.extracted is not None, "undecided": False}
    if not free:
        is_unknown = row["undecided"] or not reference or (row["cut_off"] and grade.extracted is None)
        return row | {"counts_as_right": row["correct"] or is_unknown}
    is_same = grade.extracted is not None and grade.extracted == free["extracted"]
    return row | {"counts_as_right": free["counts_as_right"] if is_same else row["correct"]}


def tune(settings: Settings, model: ServedModel) -> Path:
    budgets = sorted({budget for budget in settings.budgets if budget < settings.most_thinking})
    messages = [*dict.fromkeys(settings.messages or filter(model.can_spell, MESSAGES))]
    require_no_marks(messages, model.setup.marks)
    off = copy(model.server)
    off.template_kwargs = {**off.template_kwargs, **THINKING_OFF}
    candidates = [Cap(budget, message) for budget in budgets for message in messages]
    candidates += [OFF] * (off.prompt_for(QUESTION) != model.server.prompt_for(QUESTION))
    ways = len({cap.way for cap in candidates})

    async def think(key: str, sample: Sample) -> Json:
        return await think_once(model.thinker(key), sample.question.text, budgets, settings.most_thinking)

    design = {"budgets": budgets, "most_thinking": settings.most_thinking}
    with open_session(
        settings, model, "tune", budget=settings.most_thinking, texts=messages, design=design, read=read_entry
    ) as session:
        has_references = bool(session.samples[0].question.reference)
        if not score_of(nothing := np.zeros(session.problems), settings.max_loss) >= (bar := bar_for(ways)):
            least = problems_needed(nothing, settings.max_loss, bar) or ceil(bar**2 / settings.max_loss)
            note(f"even a cap that changes no answer needs about {least:,} problems to be shown safe")
        samples = {sample.key: sample for sample in session.samples}
        thought = session.run("thinking", lambda s: think(s.key, s), samples, to_follow=lambda entry: ways)
        if not any(own["thinking"].strip() for _, own in thought):
            raise UserError("the model never thought, so there is nothing to cap; --check may show why")
        uncapped = {
            s.key: graded(session, s, NO_CAP, own) | {"thinking": own["thinking"]} for s, own in thought
        }
        rows = [*uncapped.values()]

        def measure(wanted: Sequence[Cap]) -> dict[Cap, Rows]:
            rows_of = branch_all(session, thought, uncapped, wanted, off.prompt_for)
            rows.extend(row for own in rows_of.values() for row in own)
            return rows_of

        outcomes = try_caps(candidates, [*uncapped.values()], measure, settings.max_loss)
        again = None
        if not has_references:
            few = {f"{s.key} again": s for s, _ in thought if s.number == 1 and s.problem <= _ASKED_TWICE}
            seconds = session.run("second replies", lambda s: think(f"{s.key} again", s), few)
            again = Outcome.of(NO_CAP, [graded(session, s, NO_CAP, e, uncapped[s.key]) for s, e in seconds])

        marks, about = model.setup.marks, {"has_references": has_references, "uncapped_again": again}
        result = conclude([*uncapped.values()], outcomes, settings.max_loss, marks, **about)
        session.save(result, rows)
        print_result(result)
    return session.output.path


def branch_all(
    session: Session,
    thought: Sequence[tuple[Sample, Json]],
    uncapped: Mapping[str, Json],
    wanted: Sequence[Cap],
    off: Callable[[str], str],
) -> dict[Cap, Rows]:
    """For caps of one budget. One problem's branches are asked in turn, so a server can reuse their start."""
    model, own = session.model, {sample.key: entry for sample, entry in thought}

    def reached(sample: Sample) -> list[Cap]:
        return [cap for cap in wanted if cap.thinking_off or str(cap.budget) in own[sample.key]["cuts"]]

    async def work(sample: Sample) -> Json:
        ask = partial(branch, model.thinker(sample.key), sample.question.text, own[sample.key], off=off)
        return {"replies": [await ask(cap) for cap in reached(sample)]}

    jobs = {f"{s.key} {digest([*map(asdict, reached(s))], own[s.key])}": s for s, _ in thought if reached(s)}
    entries = session.run(f"cap of {wanted[0].budget}", work, jobs) if jobs else []
    if len(entries) < len(jobs):  # to leave out only problems that a cap has cut would favour that cap
        raise UserError(f"a branch failed ({[*session.causes.values()][-1]}); the same command carries on")
    replies = {(s.key, c): r for s, e in entries for c, r in zip(reached(s), e["replies"], strict=True)}

    def row(sample: Sample, cap: Cap) -> Json:
        free = uncapped[sample.key]
        if not (reply := replies.get((sample.key, cap))):
            return (
                {name: free[name] for name in free if name != "thinking"} | asdict(cap) | {"prediction": None}
            )
        reply = reply | {"tokens": reply["tokens"] + model.tokens_in(cap.message)}
        return graded(session, sample, cap, reply, free)

    return {cap: [row(sample, cap) for sample, _ in thought] for cap in wanted}


def print_result(result: Result) -> None:
    status = {True: "safe", False: "not shown", None: ""}
    lines = [
        [
            "" if each.budget is None or each.thinking_off else f"{each.budget:,}",
            way,
            with_interval(each.accuracy, each.interval),
            f"{each.tokens:,.0f}",
            f"{100 * each.loss:.1f}",
            status[each.is_safe],
        ]
        for way, outcomes in result.by_way.items()
        for each in outcomes
    ]
    right = "right" if result.has_references else "same answer"
    print_table(("cap", "", f"{right} (95% interval)", "tokens", "loss", ""), lines)
    for way, (first, *_) in result.by_way.items():
        print(f"{way.capitalize()} is {first.message!r}.\n" * bool(first.message), end="")
    print(f"\n{visible(result.verdict)}")
    for server, typed in result.how_to_set.items():
        print(f"  {server}: {visible(typed)}")


def replay(settings: Settings, path: Path) -> None:
    workdir = Workdir(settings.workdir)
    asked = {"replay": os.path.relpath(path.resolve(), workdir.root.resolve()), "max_loss": settings.max_loss}
    usual = workdir.result("tune", name := settings.name or file_name(path.stem))
    out, traces = claim_result(settings.out or served_result_path(usual, asked), path), read_traces(path)
    uncapped = traces.pop(NO_CAP)
    tried = try_caps([*traces], uncapped, lambda wanted: {c: traces[c] for c in wanted}, settings.max_loss)
    free = fmean(by_problem(uncapped, "counts_as_right").values())
    for cap in [cap for cap in traces if cap not in {each.cap for each in tried}]:  # shown, and never chosen
        loss = free - fmean(by_problem(traces[cap], "counts_as_right").values())
        tried.append(replace(Outcome.of(cap, traces[cap]), loss=loss))
    tried.sort(key=lambda each: -(each.budget or 0))
    about = {"name": name, "asked": asked, "model": {"back_end": "replay", "model": path.name}}
    result = conclude(uncapped, tried, settings.max_loss, marks_of(settings), **about)
    save_result(out, settings, result)
    print_result(result)
    print(f"Wrote {out}")


def verify(settings: Settings, model: ServedModel) -> None:
    """It takes the newest tuning of this model, if it can of these problems, and tunes first if it must."""
    found = []
    for path in Workdir(settings.workdir).results.glob("tune_*.json"):
        with suppress(DamagedFile):
            if (stored := Result.read(path)).model == model.server.identity:
                is_of_these = stored.settings["problems"] == (settings.problems or SUMS)
                found.append((is_of_these, path.stat().st_mtime, path))
    if not found and settings.verify == _RECOMMENDED:
        found = [(True, 0, tune(replace(settings, verify=None, out=None), model))]

    cap, forecast, seen = Cap(settings.verify, "".join(settings.messages)), None, set()
    if found:
        print(f"The tuning is {(path := max(found)[-1])}")
        tuned, seen = Result.read(path), {row["question_hash"] for row in read_rows(path)}
        if other := [n for n in _SAMPLING if tuned.settings[n] != getattr(settings, n)]:
            raise UserError(f"{path} was tuned with another --{other[0].replace('_', '-')}; give the same")
        cap = tuned.chosen.cap if settings.verify == _RECOMMENDED else cap
        forecast = next((each for each in tuned.candidates if each.cap == cap), None)
    if cap == NO_CAP:
        raise UserError("the tuning recommends no cap; name one, as in --verify 512")
    caps.require_own_cap(model.server, cap)

    count = settings.limit or DRAWN
    every = choose_problems(replace(settings, limit=len(seen) + count))
    fresh = [each for each in every.questions if digest(each.text) not in seen]
    problems = replace(every, questions=(fresh or every.questions)[:count])
    is_comparable = not found or tuned.has_references == bool(problems.questions[0].reference)
    check_cap(settings, model, cap, problems, bool(fresh), forecast if is_comparable else None)


def main() -> None:
    settings = parse(Settings, __doc__)
    if settings.replay:
        return replay(settings, settings.replay)
    with connect(settings, settings.most_thinking) as model:
        if settings.verify is None:
            tune(settings, model)
        else:
            verify(settings, model)


if __name__ == "__main__":
    run_stage(main)
