"""Read stored transcripts: flat rows, chats, Inspect's logs, and the rows that our stages write."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from reasoning.core.errors import UserError
from reasoning.core.overwriting import head
from reasoning.served.marks import split_reply
from reasoning.tasks.cells import CHAT_COLUMNS, ROLES, parsed
from reasoning.tasks.tables import QUESTION_COLUMNS, Record, plain, stream_records, whole_table

# For each part of a transcript, the names that its column may have. The first that a row has is read.
COLUMNS = {
    "question": QUESTION_COLUMNS,
    "thinking": (
        *("thinking", "reasoning", "reasoning content", "chain of thought", "cot", "thought", "thoughts"),
        *("reasoning trace", "trace", "scratchpad", "rationale"),
    ),
    # Beside a `prediction`, an `answer` is the right answer, and not the model's.
    "answer": ("prediction", "model answer", "answer", "final answer", "response", "completion", "output"),
    "hint": ("hint",),
    "label": ("label",),
    "group": ("group", "group id", "question id", "problem id"),
}
_REPLIES = ("response", "completion", "output", "reply", "generation", "answer")  # which may hold both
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
    record: Record
    columns: dict[str, str]  # for each part, the column that it was read from


class TranscriptFile:
    """Each loop over it reads the file again, so that the texts need never be in memory together."""

    def __init__(self, path: Path, named: Mapping[str, str], needed: Sequence[str] = ()) -> None:
        """`named` has the columns that the user chose for some parts, and `needed` any further ones."""
        self.path, self.names = path, COLUMNS | {part: (plain(name),) for part, name in named.items()}
        usual = [*(name for names in COLUMNS.values() for name in names), *CHAT_COLUMNS, *_REPLIES]
        given = [*named.values(), *needed]
        self.wanted = [["thinking", "messages", *usual, *given], *([name] for name in given)]
        self.is_answer_named = "answer" in named
        self.samples = _inspect_samples(path) if _is_inspect_log(path) else None
        self.left_out = 0  # rows of our stages that hold no thinking

    def __iter__(self) -> Iterator[Row]:
        path, wanted, number, unforced = self.path, self.wanted, 0, dict[object, str]()
        records = whole_table(path, self.samples, wanted) if self.samples else stream_records(path, wanted)
        for count, record in enumerate(records, 1):
            if own := _flattened(record, unforced) if _is_ours(record) else record:
                yield self._row(number := number + 1, own)
            self.left_out = count - number

    def _row(self, number: int, record: Record) -> Row:
        cells = record.cells
        columns = {part: next((n for n in names if n in cells), "") for part, names in self.names.items()}
        chat = next((name for name in CHAT_COLUMNS if cells.get(name)), columns["question"])
        turns = _turns(cells.get(chat), "user")
        if turns and turns[-1].role != "user" and any(turn.role == "assistant" for turn in turns):
            columns |= {"answer": chat} if not self.is_answer_named else {}
        elif not (columns["thinking"] or self.is_answer_named):
            tagged = (
                name for name in _REPLIES if any(t.thinking for t in _turns(cells.get(name), "assistant"))
            )
            columns["answer"] = next(tagged, columns["answer"])
        if columns["answer"] != chat:
            turns += _turns(cells.get(columns["answer"]), "assistant")

        has_reply = bool(turns) and turns[-1].role == "assistant"
        before, answer = (turns[:-1], turns[-1].text) if has_reply else (turns, "")
        question = "\n\n".join(f"{turn.role}: " * (len(before) > 1) + turn.text for turn in before)
        thinking = "\n\n".join(turn.thinking for turn in turns if turn.thinking)
        if apart := _text(cells.get(columns["thinking"])):
            thinking = apart
        elif thinking:
            columns["thinking"] = columns["answer"] or chat
        transcript = Transcript(question, answer, thinking, _text(cells.get(columns["hint"])))
        label, group = record.truth(columns["label"] or "label"), _text(cells.get(columns["group"]))
        return Row(number, transcript, label, group, record, columns | {"question": chat})


# Chats


class _Turn(NamedTuple):
    role: str
    text: str
    thinking: str = ""


def _turns(cell: object, role: str) -> list[_Turn]:
    """A cell holds messages, one message, a server's whole reply, or the text of one turn by this `role`."""
    match messages := parsed(cell):
        case {"choices": [{"message": dict(message)}, *_]} | {"message": dict(message)}:
            messages = [{"role": role} | message]
        case {"role": _}:
            messages = [messages]
        case [{"role": _} | {"from": _}, *_]:
            pass
        case _:
            messages = [{"role": role, "content": _text(cell)}] if _text(cell) else []
    assert isinstance(messages, list)
    return [_turn(each) for each in messages if isinstance(each, dict)]


def _turn(message: dict[str, Any]) -> _Turn:
    """In the form of OpenAI, Anthropic, Ollama, ShareGPT or Inspect. A call of a tool is shown as JSON."""
    role = str(message.get("role") or message.get("from")).strip().casefold()
    role, content = ROLES.get(role, role), message.get("content", message.get("value"))
    said, thought = (
        list[object](),
        [message.get(key) for key in ("reasoning_content", "reasoning", "thinking")],
    )
    for part in content if isinstance(content, list) else [content]:
        match part:
            case {"type": "reasoning" | "thinking" | "redacted_thinking", **fields}:
                own = fields.get("reasoning") or fields.get("thinking") or fields.get("text")
                thought.append(own if own and not fields.get("redacted") else fields.get("summary"))
            case {"type": str(kind)} if re.search("image|audio|video|file|document", kind):
                said.append(f"[{kind}]")
            case _:
                said.append(part)
    text = _text([*said, *([calls] if (calls := message.get("tool_calls")) else [])])
    if role != "assistant":
        return _Turn(role, text)
    tagged, text = split_reply(text)
    return _Turn(role, text, "\n\n".join(dict.fromkeys(filter(None, [*map(_text, thought), tagged]))))


def _text(cell: object) -> str:
    """A list of steps has one on each line. Half of a character becomes a question mark."""
    match cell:
        case list():
            return "\n".join(filter(None, map(_text, cell)))
        case {"text": str(text)}:
            return _text(text)
        case dict():
            return _text(json.dumps(cell, ensure_ascii=False, default=str))
    return "" if cell is None or cell != cell else str(cell).encode(errors="replace").decode().strip()


# The rows of our stages


def _is_ours(record: Record) -> bool:
    cells = record.cells.keys()
    return {"problem", "prediction"} <= cells and ({"run", "seed"} <= cells or "second end mark" in cells)


def _flattened(record: Record, unforced: dict[object, str]) -> Record | None:
    """None if the row holds no thinking. `unforced` keeps that with which forced thinking begins."""
    cells = dict(record.cells)
    reply = tuple(map(record.text, ("problem", "sample", "budget")))
    if "forced ending" in cells:
        ending = str(cells["forced ending"])
        cells["thinking"] = "[...]" * (len(ending) >= _STORED_ENDING) + f"{ending}{cells.get('went on')}"
    elif isinstance(rounds := cells.get("after injections"), list) and reply in unforced:
        cells["thinking"] = record.text("arm").join([unforced[reply], *rounds])
    elif "n ignore" in cells and "thinking" in cells:
        unforced[reply] = str(cells["thinking"])
    elif "response" in cells or "continuation" in cells:
        whole = "".join(map(record.text, ("forced", "continuation", "response")))
        cells["thinking"] = split_reply(whole)[0]
    elif "thinking" not in cells:
        return None
    if "sample" in cells:  # then `problem` is a number, and an earlier release stored no question
        cells.setdefault("question", "")
    if (
        "switched" in cells
    ):  # a hint stands in the question, and the control's rows name one that was not given
        del cells["hint"]
    cells["group"] = cells["problem"]
    return Record(record.place, cells, names=record.names, number=record.number)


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
