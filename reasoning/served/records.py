"""What the result of every served stage holds, and where it goes."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from reasoning.core.errors import DamagedFile
from reasoning.core.results import (
    Json,
    Record,
    claim_result,
    make_room,
    nullable,
    place_for,
    result_path,
    save_result,
    with_extra,
)
from reasoning.core.workdir import Workdir, file_name
from reasoning.served.contrasts import Work
from reasoning.served.problem_sets import Problems
from reasoning.served.settings import ProblemSettings
from reasoning.served.thinking import digest

# Only some rows have these fields, but in none may a column of the user's file pass for one of them.
_IN_SOME_ROWS = (
    *("thinking", "after_injections", "forced_tokens"),
    *("kept", "gave_the_other_answer", "hint", "options", "switched", "admits"),
    "outcome_without_more_work",
)


@dataclass(kw_only=True)
class ServedRecord(Record):
    """A stage adds its findings. `Session.save` fills in these."""

    name: str = ""
    model: Json = field(default_factory=dict)  # its identity, with at least `back_end` and `model`
    quantisation: str | None = nullable()
    prompt: str | None = None  # with {question} where each question stood
    failed: int = 0  # problems that are left out
    failures: list[Json] = field(default_factory=list)  # the first of them, each with its cause
    setup: Json = field(default_factory=dict)
    progress: str | None = None  # the name of the file that holds the model's replies
    inputs: str | None = None  # a hash of the problems, and of which model it was that had this name


@dataclass(kw_only=True)
class LeftAlone(Work):
    """What became of the replies that the model gave freely."""

    correct: int
    n: int
    no_thinking: int
    no_answer: int
    undecided: int = 0


@dataclass(kw_only=True)
class SessionRecord(ServedRecord):
    left_alone: LeftAlone = field(
        default_factory=lambda: LeftAlone(correct=0, n=0, no_thinking=0, no_answer=0)
    )


@dataclass(frozen=True)
class Output:
    """A result's file. But for --out, it replaces only a result of the same question."""

    settings: ProblemSettings
    problems: Problems
    name: str
    path: Path
    asked: Json
    outgrown: bool  # whether the result that is there now is of a part of these problems

    @classmethod
    def claim(cls, settings: ProblemSettings, kind: str, model: str, problems: Problems) -> Self:
        """The usual name is `KIND_NAME.json`. It fails now, and not after the work, if it cannot write."""
        name = settings.name or (
            "" if problems.is_usual else file_name(Path(problems.source).stem) + "-"
        ) + "@".join(map(file_name, model.split("@")))
        usual = Workdir(settings.workdir).result(kind, name)
        asked = settings.asked | {"problems": problems.place(settings.workdir), "model_name": model}
        path = settings.out or served_result_path(usual, asked)
        # A first look at a few problems does not keep the usual name from the whole that follows it.
        outgrown = not (settings.out or path.exists()) and _is_of_fewer(usual, asked, len(problems.questions))
        path = claim_result(usual if outgrown else path, Path(problems.source), rows=True)
        return cls(settings, problems, name, path, asked, outgrown)

    def progress_names(self, kind: str) -> list[Path]:
        """Progress is named after the first of these, unless another already has some."""
        usual, out = Workdir(self.settings.workdir).result(kind, self.name), self.settings.out
        return [usual] if not out else [usual, out] if self.settings.name else [out]

    def save(self, record: ServedRecord, rows: Iterable[Json] | None = None, *inputs: object) -> None:
        """Each row gains the question and the other columns of its problem.

        An earlier result is kept under another name if its problems or these `inputs` were not the same.
        """
        questions = self.problems.questions
        record.name, record.asked = self.name, self.asked
        record.inputs = digest([(each.text, each.reference) for each in questions], *filter(None, inputs))
        earlier = None if self.settings.out else _stored(self.path)
        if earlier and earlier.inputs != record.inputs and (self.outgrown or earlier.inputs):
            make_room(
                self.path, "", lambda result: digest(earlier.asked, earlier.inputs, earlier.settings)[:8]
            )
        if rows is not None:
            rows = [
                row | {"question": row.get("question", questions[row["problem"] - 1].text)} for row in rows
            ]
            taken = {*_IN_SOME_ROWS}.union(*rows)
            rows = [with_extra(row, questions[row["problem"] - 1].extra, taken) for row in rows]
        save_result(
            self.path, replace(self.settings, name=self.name, problems=self.problems.source), record, rows
        )


def served_result_path(usual: Path, asked: Json) -> Path:
    """As `result_path`. But an earlier release's result had the default of each flag that has come since."""
    if (earlier := _stored(usual)) and not earlier.asked:
        stored = {"match": "meaning", "template_kwargs": None}
        if earlier.model and not asked.get("run"):
            stored["model_name"] = f"{earlier.model.get('back_end')}-{earlier.model.get('model')}"
        if any(asked.get(name, value) != value for name, value in stored.items()):
            return place_for(usual, digest(asked)[:8], lambda result: "another question")
    return result_path(usual, asked)


def _is_of_fewer(usual: Path, asked: Json, problems: int) -> bool:
    if not (earlier := _stored(usual)):
        return False
    limit, pick = earlier.settings.get("limit"), earlier.settings.get("pick")
    count = len(pick) if pick else limit or problems
    return count < problems and served_result_path(usual, asked | {"limit": limit, "pick": pick}) == usual


def _stored(path: Path) -> ServedRecord | None:
    with suppress(OSError, DamagedFile):
        return ServedRecord.read(path)
    return None
