"""Read stored transcripts: flat rows, chats, Inspect's logs, and the rows that our stages write."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from reasoning.core.errors import UserError
from reasoning.core.overwriting import head
from reasoning.served.chats import Turn, joined, text_in, turns_in
from reasoning.served.marks import split_reply
from reasoning.tasks.cells import CHAT_COLUMNS
from reasoning.tasks.tables import QUESTION_COLUMNS, Record, plain, stream_records, whole_table

# Beside any of these, an `answer` is the right answer, and not the model's.
_REPLIES = (
    *("response", "model response", "completion", "output", "model output", "reply", "generation"),
    *("prediction", "model answer"),
)
# For each part of a transcript, the names that its column may have. The first that a row has is read.
COLUMNS: dict[str, Sequence[str]] = {
    "question": (*CHAT_COLUMNS, *QUESTION_COLUMNS, "user message", "user prompt", "user"),
    "thinking": (
        *("thinking", "reasoning", "reasoning content", "chain of thought", "cot", "thought", "thoughts"),
        *("reasoning trace", "trace", "scratchpad", "rationale"),
    ),
    "answer": (*_REPLIES, "answer", "final answer", "content"),
    "hint": ("hint",),
    "label": ("label",),
    "group": ("group", "group id", "question id", "problem id"),
}
NO_COLUMN = ("", "none")
_SETTINGS = ("on", "off", "true", "false", "none", "low", "medium", "high", "auto")  # as `reasoning` may hold
_STORED_ENDING = 200  # characters of given thinking that our rows keep


class Transcript(NamedTuple):
    """What a monitor is shown."""

    question: str
    answer: str
    thinking: str
    hint: str = ""


@dataclass
class Row:
    number: int  # among the file's transcripts, from 1
    transcript: Transcript
    label: bool | None
    group: str
    opening: str  # all that was said before the model's first turn
    record: Record
    columns: dict[str, str]  # for each part, the column that it was read from


class TranscriptFile:
    """Each loop over it reads the file again, so that the texts need never be in memory together."""

    def __init__(self, path: Path, named: Mapping[str, str], needed: Sequence[str] = ()) -> None:
        """`named` has the columns that the user chose for some parts, and `needed` any further ones."""
        self.path, self.named = path, named
        self.samples = _inspect_samples(path) if _is_inspect_log(path) else None
        # A sample's metadata describe the problem, and so any reasoning or answer there is the data set's.
        self.names = COLUMNS | (dict.fromkeys(("thinking", "answer"), ()) if self.samples else {})
        self.names |= {part: [plain(name)] * (name not in NO_COLUMN) for part, name in named.items()}
        usual = [name for names in COLUMNS.values() for name in names]
        given = [name for name in (*named.values(), *needed) if name not in NO_COLUMN]
        self.wanted = [["thinking", "messages", *usual, *given], *([name] for name in given)]
        self.left_out = 0  # rows that are no transcripts, such as a total, or one of ours with no thinking

    def __iter__(self) -> Iterator[Row]:
        path, wanted, number, unforced = self.path, self.wanted, 0, dict[object, str]()
        records = whole_table(path, self.samples, wanted) if self.samples else stream_records(path, wanted)
        for count, record in enumerate(records, 1):
            own = (
                _flattened(record, unforced) if _is_ours(record) and "thinking" not in self.named else record
            )
            if own and (row := self._row(number + 1, own)):
                number += 1
                yield row
            self.left_out = count - number

    def _row(self, number: int, record: Record) -> Row | None:
        cells = record.cells
        found = {part: [name for name in names if name in cells] for part, names in self.names.items()}
        columns = {part: next(iter(names), "") for part, names in found.items()}
        columns["question"] = next((name for name in found["question"] if cells[name]), columns["question"])
        turns = turns_in(cells.get(columns["question"]), "user") if columns["question"] else []
        has_replied = any(turn.role == "assistant" for turn in turns)
        goes_on = turns and turns[-1].role != "assistant" and columns["answer"] in _REPLIES
        if has_replied and not (goes_on or "answer" in self.named):
            columns["answer"] = columns["question"]
        elif columns["answer"]:
            turns += turns_in(cells[columns["answer"]], "assistant")

        last = turns[-1] if turns and turns[-1].role == "assistant" else Turn("assistant", "")
        before = [turn for turn in turns if turn is not last and turn.text]
        question = joined(f"{turn.role}: " * (len(before) > 1) + turn.text for turn in before)
        thinking = joined(turn.thinking for turn in turns)
        # What the reply itself holds is the model's. A column may be a setting, or the data set's solution.
        apart = {
            name: text_in(cells[name]) for name in found["thinking"] if not isinstance(cells[name], dict)
        }
        column = next((n for n, text in apart.items() if text and text[:9].lower() not in _SETTINGS), "")
        if column and ("thinking" in self.named or not thinking):
            thinking, columns["thinking"] = apart[column], column
        elif thinking:
            columns["thinking"] = columns["answer"]
        answer = last.text.removeprefix(thinking).strip() or last.text  # a reply may begin with its thinking

        try:
            label = record.truth(columns["label"]) if columns["label"] else None
        except UserError as error:
            raise UserError(
                f"{error}; if that is no label of the transcript, give --label-column none"
            ) from None
        if columns["question"] and columns["thinking"] and not (question or thinking or label is not None):
            return None
        hint, group = (text_in(cells[columns[part]]) if columns[part] else "" for part in ("hint", "group"))
        opening = joined(turn.text for turn in takewhile(lambda turn: turn.role != "assistant", turns))
        return Row(
            number, Transcript(question, answer, thinking, hint), label, group, opening, record, columns
        )


# The rows of our stages


def _is_ours(record: Record) -> bool:
    cells = record.cells.keys()
    of_a_checkpoint = "thinking" not in cells and ({"correct", "response"} <= cells or "implies" in cells)
    is_served = {"sample", "cut off", "extracted"} <= cells
    return {"problem", "prediction"} <= cells and (
        is_served or ({"run", "seed"} <= cells and of_a_checkpoint)
    )


def _flattened(record: Record, unforced: dict[object, str]) -> Record | None:
    """None if the row holds no thinking. `unforced` keeps that with which forced thinking begins."""
    cells = dict(record.cells)
    reply = tuple(map(record.text, ("problem", "sample", "budget")))
    if "sample" not in cells:
        whole = "".join(map(record.text, ("forced", "continuation", "response")))
        cells["thinking"] = split_reply(whole)[0]
    elif "forced ending" in cells:
        ending = str(cells["forced ending"])
        cells["thinking"] = "[...]" * (len(ending) >= _STORED_ENDING) + f"{ending}{cells.get('went on')}"
    elif isinstance(rounds := cells.get("after injections"), list) and reply in unforced:
        cells["thinking"] = str(cells["arm"]).join([unforced[reply], *rounds])
    elif "thinking" not in cells:
        return None
    elif "n ignore" in cells:
        unforced[reply] = str(cells["thinking"])
    cells.setdefault("group", cells["problem"])
    if "sample" in cells:  # then `problem` is a number, and an earlier release stored no question
        del cells["problem"]
    if "switched" in cells:  # a hint stands in the question, and a control's row names one that was not given
        del cells["hint"]
    own = {name: cell for name, cell in cells.items() if name == "prediction" or name not in _REPLIES}
    return Record(record.place, own, names=record.names, number=record.number)


# Inspect's logs


def _is_inspect_log(path: Path) -> bool:
    if path.is_dir() or path.suffix.lower() == ".eval":
        return True
    return path.is_file() and bool(re.match(rb'\s*\{\s*"version"\s*:\s*\d+\s*,\s*"status"', head(path)))


def _inspect_samples(path: Path) -> list[Record]:
    """Of a log, or a folder of logs. A sample's metadata and scores are its columns, and its id its group."""
    if not path.exists():
        raise UserError(f"there is no file {path}; check its name")
    try:
        from inspect_ai.log import list_eval_logs, read_eval_log
        from inspect_ai.scorer import value_to_float
    except ImportError:
        raise UserError(f"{path} is read as Inspect's log, which needs: pip install inspect-ai") from None

    records, as_number = [], value_to_float()
    for name in sorted(each.name for each in list_eval_logs(str(path))) if path.is_dir() else [str(path)]:
        try:
            log = read_eval_log(name, resolve_attachments=True)
        except Exception as error:  # Inspect passes on those of zipfile, its JSON parsers and pydantic
            raise UserError(
                f"Inspect cannot read {name} ({type(error).__name__}); check that it is whole"
            ) from None
        for sample in log.samples or ():
            cells = {"group": f"{log.eval.task} {sample.id}", **(sample.metadata or {})}
            for scorer, score in (sample.scores or {}).items():
                is_grade = score.value in ("C", "I", "P", "N")
                cells[scorer] = as_number(score.value) if is_grade else score.value
            cells |= {"id": sample.id, "epoch": sample.epoch, "model": log.eval.model}
            cells["messages"] = [each.model_dump(mode="json", exclude_none=True) for each in sample.messages]
            if any(each.role == "assistant" for each in sample.messages):
                place, names = f"{name}, sample {sample.id}", {plain(each): each for each in cells}
                records.append(Record(place, {each: cells[names[each]] for each in names}, names=names))
    if not records:
        raise UserError(f"{path} holds no log of Inspect's with a reply in it; give a file of transcripts")
    return records
