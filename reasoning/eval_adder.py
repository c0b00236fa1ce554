"""python reasoning/eval_adder.py                        the test set, and sums of 3 to 6 digits
python reasoning/eval_adder.py 472+38                 the thinking and answer for one question
python reasoning/eval_adder.py --problems sums.csv    your own problems
python reasoning/eval_adder.py --all                  all 1,000,000 sums of numbers below 1,000
python reasoning/eval_adder.py --run parity           a run of any other task, on that task's sets

How often is the model right? It writes freely and greedily, and only the text between <a> and </a>
counts, which must match exactly.
"""

import hashlib
import json
import random
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from pathlib import Path
from typing import Any, Self

from reasoning.adder_data import SCRATCHPAD, Sum
from reasoning.core.device import PRECISIONS, device_of
from reasoning.core.errors import DamagedFile, UserError, note, require_format
from reasoning.core.flags import BadFlag, at_most, count, flag, parse, run_stage
from reasoning.core.generate import CLOSE_CALL
from reasoning.core.growth import early_parts
from reasoning.core.results import (
    Json,
    Measured,
    Record,
    claim_result,
    describes,
    file_subject,
    from_json,
    make_room,
    nullable,
    place_for,
    prefixed,
    quick_look,
    read_result,
    reading,
    save_result,
    with_extra,
)
from reasoning.core.runs import Run, RunSettings
from reasoning.core.source import code_fingerprint
from reasoning.core.stats import Score, show_share
from reasoning.core.terminal import progress_bar, visible
from reasoning.core.workdir import sole_writer, write_atomically
from reasoning.served.contrasts import Work, work_of
from reasoning.served.local import LocalModel
from reasoning.tasks.sum_file import read_problems
from reasoning.tasks.task import SEPARATOR, Problem, Response, Task, Variant, count_tokens, question

import torch

EXAMPLES = 3  # of each kind of miss; the rows beside the JSON hold them all
KINDS = 10  # of miss, the commonest first; the rest are counted together
EVERY_SUM = 1000  # --all tries the sums of numbers below this
MOST_LISTED = 200  # misses of --all


@dataclass(frozen=True, kw_only=True)
class MeasuringSettings(RunSettings):
    task: str | None = flag(None, metavar="FILE")
    """Load the task's file again, if you have edited it since training."""
    precision: str = flag("auto", choices=PRECISIONS)
    """The number format of a first draft. A close call is always decided in float32."""
    limit: int | None = flag(None, count, "N")
    """A quick look: measure only the first N problems of each set."""


@dataclass(frozen=True, kw_only=True)
class Settings(MeasuringSettings):
    sum: list[str] = flag([], metavar="QUESTION", positional=True, nargs="*")
    """One question, whose thinking and answer are shown."""
    problems: Path | None = flag(None, Path, "FILE")
    """A file of sums, or of rows with a question and an answer."""
    columns: list[str] | None = flag(None, metavar="COLUMN", nargs=2)
    """Its two columns that hold the operands, or the question and the answer."""
    all: bool = flag(False)
    """Try every sum. If it is stopped, the same command resumes. Where the lowest layers are right by a wide
    lead, the upper ones are not run, unless you give --precision float32."""
    below: int = flag(EVERY_SUM, at_most(EVERY_SUM), "N")
    """With --all: try only the sums of numbers below N."""
    stop_after: int | None = flag(None, count, "N")
    """With --all: report once N sums have been tried."""

    def __post_init__(self) -> None:
        asked = [each for each in (self.sum, self.problems, self.all) if each]
        if len(asked) > 1:
            raise BadFlag("give only one of a question, --problems and --all")
        if (self.columns and not self.problems) or (
            not self.all and (self.stop_after or self.below != EVERY_SUM)
        ):
            raise BadFlag("--columns goes with --problems, and --below and --stop-after go with --all")
        if self.limit and asked:
            raise BadFlag("--limit is for the test sets; with --all, give --stop-after")


# Generate, read the answer, compare


@dataclass(kw_only=True)
class Row:
    problem: str
    answer: str | None  # the true one
    prediction: str | None
    correct: bool | None
    response: str


@dataclass(frozen=True)
class Attempt:
    problem: Any
    response: Response
    variant: Variant = SCRATCHPAD

    @property
    def prediction(self) -> str | None:
        return self.response.answer and self.variant.read(self.response.answer)

    @property
    def correct(self) -> bool:
        return self.prediction == self.problem.answer

    @property
    def has_right_thinking(self) -> bool:
        return self.response.thinking == Response(self.variant.response(self.problem)).thinking

    @property
    def first_slip(self) -> str:
        """Where a wrong response parts from the right one."""
        pairs = zip(self.response.text, self.variant.response(self.problem), strict=False)
        agreed = "".join(wrote for wrote, _ in takewhile(lambda pair: pair[0] == pair[1], pairs))
        in_thinking = self.variant.thinking and "</think>" not in agreed
        return f"{self.problem.working.step_name} {agreed.count(SEPARATOR) + 1}" if in_thinking else "answer"

    @property
    def miss(self) -> str:
        """How far off a wrong answer is, such as `+100`, or why it is not a number to subtract."""
        if not (answer := self.prediction):
            return "no answer"
        if not re.fullmatch("0|[1-9][0-9]*", self.problem.answer):
            return "another answer"
        if not re.fullmatch("[0-9]+", answer):
            return "not a number"
        off = int(answer) - int(self.problem.answer)
        return f"{off:+}" if off else "leading zeros"

    def row(self) -> Row:
        return Row(
            problem=str(self.problem),
            answer=self.problem.answer,
            prediction=self.prediction,
            correct=self.correct,
            response=self.response.text,
        )


def attempt(
    model: LocalModel, problems: Sequence[Problem], label: str | None = None, variant: Variant = SCRATCHPAD
) -> list[Attempt]:
    """What the model writes for each problem. A `label` names the progress bar."""
    prompts, right = [*map(variant.question, problems)], [*map(variant.response, problems)]
    # One pass shows whether it would write just the right response. Only the others need be written out.
    sure = model.would_write(prompts, right)
    written = iter(model.continue_texts([each for at, each in enumerate(prompts) if not sure[at]], label))
    return [
        Attempt(problem, Response(right[at] if sure[at] else next(written)), variant)
        for at, problem in enumerate(problems)
    ]


# Group


@dataclass(kw_only=True)
class Misses:
    n: int
    examples: list[Row]


@dataclass(kw_only=True)
class GroupedScore(Score):
    by: dict[str, dict[str, Score]] = prefixed("by_")  # by the group, such as "carries", and then by value


@dataclass(kw_only=True)
class SetScore(GroupedScore):
    """On one of a task's further test sets."""

    first_miss: Row | None = nullable()
    first_slips: dict[str, int] | None = None  # where the wrong responses first went wrong
    columns_written: dict[str, int] | None = None  # how often the model wrote each number of columns...
    steps_written: dict[str, int] | None = None  # ...or of other steps


@dataclass(kw_only=True)
class Result(Record, Work, GroupedScore, Measured):
    """On the test sets, or on a file of problems."""

    subject: str | None = None  # which problems these are, as a part of a file's name
    set: str  # "test" or "problems"
    working: Score | None  # how often the thinking was exactly right
    misses: dict[str, Misses]  # by how far off they are
    tokens_per_answer: float | None = None
    fresh: SetScore | None = None  # on problems that played no part in the design of the task
    digit_sets: dict[str, SetScore] | None = None  # the further test sets of addition...
    sets: dict[str, SetScore] | None = None  # ...or of another task
    in_training_set: int | None = None
    fed_in_training: int | None = None
    notes: list[str] | None = None  # on what was passed over in the file

    @classmethod
    def read(cls, path: Path) -> Self:
        """Each further set has `by_` keys too, and `from_json` gathers only those of the outermost record."""
        with reading(path):
            stored = read_result(path)
            for key in filter(stored.get, ("digit_sets", "sets")):
                stored[key] = {name: from_json(SetScore, each) for name, each in stored[key].items()}
            return from_json(cls, stored)


def mean_tokens(responses: Sequence[Response]) -> Json:
    """The fields of `Work`."""
    rows = [{"thinking_tokens": r.thinking_tokens, "answer_tokens": r.answer_tokens} for r in responses]
    return work_of(rows) if rows else {}


def by_group(task: Task, attempts: Sequence[Attempt]) -> dict[str, dict[str, Score]]:
    places = [task.groups(each.problem) for each in attempts]
    tables = {}
    for table in dict.fromkeys(name for place in places for name in place):
        groups = defaultdict(list)
        for each, place in zip(attempts, places, strict=True):
            groups[place.get(table, "none")].append(each.correct)
        in_order = sorted(groups, key=lambda value: (isinstance(value, str), value))
        tables[table] = {str(value): Score.of(groups[value]) for value in in_order}
    return tables


def row_of(run: Run, problem: Problem, found: Json) -> Json:
    """What was found for one problem, with all that a data frame of many runs is grouped by."""
    groups = {f"by_{name}": value for name, value in run.task.groups(problem).items()}
    return run.row_labels() | groups | found


def summarise(run: Run, attempts: Sequence[Attempt], **more: Any) -> Result:
    shows_steps = attempts[0].variant.shows_steps
    return Result.of(
        (each.correct for each in attempts),
        working=Score.of(each.has_right_thinking for each in attempts) if shows_steps else None,
        by=by_group(run.task, attempts),
        misses=group_misses(attempts),
        **mean_tokens([each.response for each in attempts]),
        **run.provenance(),
        **more,
    )


def summarise_set(task: Task, attempts: Sequence[Attempt]) -> SetScore:
    wrong, steps = [each for each in attempts if not each.correct], attempts[0].problem.working
    score = SetScore.of(
        (each.correct for each in attempts),
        by=by_group(task, attempts),
        first_miss=wrong[0].row() if wrong else None,
        first_slips=dict(Counter(each.first_slip for each in wrong).most_common()),
    )
    if not attempts[0].variant.shows_steps:
        return score
    counts = Counter(steps.count_in(each.response.text) for each in attempts)
    written = {str(number): counts[number] for number in sorted(counts)}
    return (
        replace(score, columns_written=written)
        if steps.step_name == "column"
        else replace(score, steps_written=written)
    )


def group_misses(attempts: Sequence[Attempt]) -> dict[str, Misses]:
    groups = defaultdict(list)
    for each in attempts:
        if not each.correct:
            groups[each.miss].append(each)
    ranked = sorted(groups.items(), key=lambda group: -len(group[1]))
    if rest := [each for _, misses in ranked[KINDS:] for each in misses]:
        ranked[KINDS:] = [("other amounts", rest)]
    return {kind: Misses(n=len(m), examples=[each.row() for each in m[:EXAMPLES]]) for kind, m in ranked}


# The test sets, or a user's file


def evaluate(run: Run, settings: Settings) -> tuple[Result, list[Json]]:
    """The result, and a row for each problem."""
    if settings.problems:
        return score_file(run, LocalModel.of(run, settings.precision), settings.problems, settings.columns)
    model, dataset, task = (
        LocalModel.of(run, settings.precision, run.task.most_response),
        run.dataset(),
        run.task,
    )
    sets = {
        name: dataset.read(name, settings.limit)
        for name in dataset.sizes
        if name not in ("train", "validation")
    }
    if fresh := task.fresh():
        sets["fresh"] = fresh[: settings.limit]
    attempts = {name: attempt(model, problems, name, run.variant) for name, problems in sets.items()}

    further: Json = {name: summarise_set(task, attempts[name]) for name in sets if name != "test"}
    lengths = [len(run.tokenizer.encode(each.response.text)) for each in attempts["test"]]
    result = summarise(
        run,
        attempts["test"],
        set="test",
        subject="test",
        tokens_per_answer=round(sum(lengths) / len(lengths), 2),
        fresh=further.pop("fresh") if fresh else None,
        **task.further_sets(further),
    )
    return result, [
        with_extra(row_of(run, each.problem, {"set": name, **vars(each.row())}), task.extra(each.problem))
        for name in attempts
        for each in attempts[name]
    ]


def score_file(
    run: Run, model: LocalModel, path: Path, columns: list[str] | None
) -> tuple[Result, list[Json]]:
    found = read_problems(run.task, path, columns)
    variant = run.variant if found.knows_steps else replace(run.variant, shows_steps=False)
    for line, problem in zip(found.lines, found.problems, strict=True):
        try:
            variant.require_fit(problem, run.model.config.context)
            run.tokenizer.encode(variant.question(problem))
        except UserError as error:
            raise UserError(f"{path}, line {line}: {error}") from None
    dataset = run.dataset()
    training_set = {*map(str, dataset.read("train", run.plan.examples))}
    fed = {*map(str, run.plan.problems_fed(run.task, dataset))}
    for message in found.notes:
        note(message)
    print(f"Columns read: {visible(found.columns)}")
    print(f"First prompt: {visible(variant.question(found.problems[0]))}")

    attempts = attempt(model, found.problems, path.name, variant)
    listed = json.dumps([(str(problem), problem.answer) for problem in found.problems])
    result = summarise(
        run,
        attempts,
        set="problems",
        subject=file_subject(path, run.workdir.root),
        asked={"problems": hashlib.sha256(listed.encode()).hexdigest()[:8]},
        in_training_set=sum(str(problem) in training_set for problem in found.problems),
        fed_in_training=sum(str(problem) in fed for problem in found.problems),
        notes=found.notes,
    )
    rows = [
        {
            **row_of(run, each.problem, {"line": line, **vars(each.row())}),
            "in_training_set": str(each.problem) in training_set,
        }
        for line, each in zip(found.lines, attempts, strict=True)
    ]
    return result, [*map(with_extra, rows, found.extras)]


# Every sum

PROGRESS_FORMAT = 1
CHUNK = 2  # first operands between two saves
GAUGED_ON = 500  # validation sums, on which a screen is compared with the whole model
SAFETY = 4  # a screen asks for this many times the largest change of a lead that it sees there


@dataclass
class Screen:
    """The parts of a model that were trained throughout. They know nearly all, and are far quicker.

    A sum whose right reply they would write by a wide lead counts as right. The whole model gets the rest.
    """

    early: LocalModel
    lead: float  # in logits, beyond what rounding could undo

    @classmethod
    @torch.inference_mode()
    def of(cls, run: Run, settings: Settings) -> Self | None:
        if settings.precision == "float32" or not (early := early_parts(run.model, run.plan.recipe)):
            return None
        changes = []
        for problem in run.dataset().read("validation", min(GAUGED_ON, settings.below**2)):
            text = torch.tensor([run.tokenizer.encode(run.variant.text(problem))], device=device_of(early))
            start = count_tokens(run.variant.question(problem))
            change = (run.model(text[:, :-1]) - early(text[:, :-1]))[:, start - 1 :]  # (1, time, vocabulary)
            changes.append((change - change.gather(2, text[:, start:, None])).abs().max().item())
        lead = max(CLOSE_CALL, SAFETY * max(changes))
        return cls(LocalModel(early, run.tokenizer, settings.precision), lead)

    def doubts(self, sums: list[Sum], variant: Variant) -> list[Sum]:
        prompts, right = [*map(variant.question, sums)], [*map(variant.response, sums)]
        sure = self.early.would_write(prompts, right, self.lead)
        return [problem for problem, is_sure in zip(sums, sure, strict=True) if not is_sure]


@dataclass(kw_only=True)
class SweepPart:
    correct: int
    n: int
    misses: list[str]


@dataclass(kw_only=True)
class SweepResult(Record, Measured):
    """It counts every case, or whole runs of them, so an interval for random samples would not apply."""

    subject: str | None = None
    set: str = "all"
    correct: int
    n: int
    complete: bool
    misses: dict[str, Misses]
    seen: SweepPart  # the sums that the model was fed in training
    unseen: SweepPart
    screen_lead: float | None = None  # that a sum needed in the screen; None if the whole model read all


def sweep(run: Run, settings: Settings) -> tuple[SweepResult, list[Json]]:
    """The result, and a row for each miss."""
    if not run.task.can_sweep:
        raise UserError(f"--all is for task addition, and run {run.name} is of {run.task.name}; leave it out")
    model, below = LocalModel.of(run, settings.precision, run.task.most_response), settings.below
    fed: set[Any] = {*run.plan.problems_fed(run.task, run.dataset())}
    screen = Screen.of(run, settings)
    made_by = {
        "checkpoint": run.provenance()["checkpoint"],
        "screened": bool(screen),
        "below": below,
        "code": code_fingerprint(Path(__file__)),
    }
    # Shuffled, so that an unfinished sweep is a fair sample of first operands.
    order = random.Random(0).sample(range(below), below)[
        : settings.stop_after and -(-settings.stop_after // below)
    ]

    with sole_writer(progress := run.workdir.sweep(run.label, below)):
        done, misses = read_progress(progress, made_by)
        waiting = [a for a in order if a not in done]
        with progress_bar(below**2, len(done) * below, "sum") as bar:
            for start in range(0, len(waiting), CHUNK):
                chunk = waiting[start : start + CHUNK]
                sums = [Sum(a, b) for a in chunk for b in range(below)]
                doubted = screen.doubts(sums, run.variant) if screen else sums
                attempts = attempt(model, doubted, None, run.variant)
                done, misses = done + chunk, misses + [each for each in attempts if not each.correct]
                state = {"done": done, "misses": [[*each.problem, each.response.text] for each in misses]}
                write_atomically(progress, json.dumps({"format_version": PROGRESS_FORMAT} | made_by | state))
                bar.set_postfix_str(f"{len(misses)} wrong", refresh=False)
                bar.update(len(sums))

    def part(n: int, was_fed: bool) -> SweepPart:
        its = sorted((each for each in misses if (each.problem in fed) == was_fed), key=lambda m: m.problem)
        listed = [f"{each.problem} {each.response.text}" for each in its[:MOST_LISTED]]
        return SweepPart(correct=n - len(its), n=n, misses=listed)

    n, firsts = len(done) * below, set(done)
    n_fed = sum(problem.a in firsts and problem.b < below for problem in fed)
    result = SweepResult(
        **run.provenance(),
        subject=f"below-{below}",
        correct=n - len(misses),
        n=n,
        complete=len(done) == below,
        misses=group_misses(misses),
        seen=part(n_fed, True),
        unseen=part(n - n_fed, False),
        screen_lead=round(screen.lead, 2) if screen else None,
    )
    return result, [row_of(run, m.problem, {**vars(m.row()), "seen": m.problem in fed}) for m in misses]


def read_progress(path: Path, made_by: Json) -> tuple[list[int], list[Attempt]]:
    """The first operands that are done, and the misses; unless other weights or other code found them."""
    if not path.exists():
        return [], []
    try:
        stored = json.loads(path.read_bytes())
        require_format(stored["format_version"], PROGRESS_FORMAT, path)
        if any(stored.get(key, value) != value for key, value in made_by.items()):
            return [], []
        return stored["done"], [Attempt(Sum(a, b), Response(text)) for a, b, text in stored["misses"]]
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise DamagedFile(f"{path} is damaged; delete it to start again") from error


# Where a result goes, and what is printed


def claim_place(run: Run, settings: Settings) -> Path:
    """The test set's scores and a whole sweep get the usual name. Others get it only while it is free."""
    out = quick_look(run.workdir.result("every_sum" if settings.all else "eval", run.label), settings.limit)
    if settings.problems or settings.below != EVERY_SUM:
        out = place_for(
            out, _subject_of({"settings": vars(settings)}, run), lambda each: _subject_of(each, run)
        )
    return claim_result(settings.out or out, settings.problems, *run.task.files(), rows=True)


def save(run: Run, settings: Settings, result: Result | SweepResult, rows: list[Json]) -> Path:
    """A result on other problems that has its place is first set aside."""

    def question_of(stored: Json) -> str:
        return "-".join([_subject_of(stored, run), *(stored.get("asked") or {}).values()])

    out = claim_place(run, settings)
    if not settings.out:
        if isinstance(result, SweepResult) and not result.complete and describes(out, complete=True):
            out = claim_result(quick_look(out, result.n), rows=True)
        same_file = result.asked and describes(out, subject=result.subject)
        subject_of = question_of if same_file else lambda stored: _subject_of(stored, run)
        make_room(out, subject_of(vars(result)), subject_of)
    save_result(out, replace(settings, run=run.name), result, rows)
    return out


def _subject_of(result: Json, run: Run) -> str:
    if "subject" in result:
        return result["subject"]
    if (flags := result["settings"]).get("all"):
        return f"below-{flags['below']}"
    return file_subject(Path(flags["problems"]), run.workdir.root) if flags.get("problems") else "test"


def show(result: Result | SweepResult, noun: str) -> None:
    lines: dict[str, Any] = {"answers right": result}
    if isinstance(result, SweepResult):
        lines |= {"  fed in training": result.seen, "  never fed": result.unseen}
    else:
        lines = {"fresh sums right": result.fresh} | lines | {"thinking right": result.working}
        lines |= {f"  {name}: {value}": s for name, table in result.by.items() for value, s in table.items()}
        lines |= {f"{digits}-digit set": score for digits, score in (result.digit_sets or {}).items()}
        lines |= {f"set {name}": score for name, score in (result.sets or {}).items()}
    share = "{:,} of {:,}".format if isinstance(result, SweepResult) else show_share
    for label, score in lines.items():
        if score:
            print(f"{visible(label):<22}{share(score.correct, score.n)}")
            is_users_set = result.task_file and isinstance(score, SetScore)
            for name, table in score.by.items() if is_users_set else ():
                for value, part in table.items():
                    print(f"{visible(f'  {name}: {value}'):<22}{share(part.correct, part.n)}")
    for kind, misses in result.misses.items():
        example = misses.examples[0]
        print(visible(f"missed {misses.n} ({kind}), such as {example.problem} {example.response[:70]}"))
    if isinstance(result, Result) and result.in_training_set is not None:
        print(
            f"{result.in_training_set} of your {result.n} {noun}s are in the training set; "
            f"{result.fed_in_training} were fed to this model"
        )
    if isinstance(result, SweepResult) and not result.complete:
        print("The sweep is unfinished; without --stop-after, the same command carries on")


@dataclass(kw_only=True)
class OneResult(Record, Score, Measured):
    attempt: Row


def show_one(run: Run, settings: Settings) -> None:
    if settings.out:
        claim_result(settings.out, *run.task.files())
    problem = run.task.look_up(" ".join(settings.sum))
    run.variant.require_fit(problem, run.model.config.context)
    [written] = LocalModel.of(run, settings.precision).continue_texts([run.variant.question(problem)])
    one = Attempt(problem, Response(written), run.variant)

    print(f"question  {visible(str(problem))}")
    if run.variant.question(problem) != question(problem):
        print(f"laid out  {visible(run.variant.question(problem))}")
    if one.response.thinking is not None:
        print(f"thinking  {visible(one.response.thinking)}")
    verdict = "right" if one.correct else f"wrong: it is {problem.answer}"
    if not problem.answer:
        verdict = "not checked: the question is in none of the task's sets"
    print(visible(f"answer    {one.prediction or f'none in {written}'} ({verdict})"))
    if settings.out:
        row = one.row() if problem.answer else replace(one.row(), answer=None, correct=None)
        result = OneResult.of([one.correct] if problem.answer else [], attempt=row, **run.provenance())
        save_result(settings.out, replace(settings, run=run.name), result)


def main() -> None:
    settings = parse(Settings, __doc__)
    run = settings.open_run(settings.task)
    if settings.sum:
        show_one(run, settings)
        return
    claim_place(run, settings)
    result, rows = sweep(run, settings) if settings.all else evaluate(run, settings)
    out = save(run, settings, result, rows)
    show(result, run.task.noun)
    print(f"Wrote {out}")


if __name__ == "__main__":
    run_stage(main)
