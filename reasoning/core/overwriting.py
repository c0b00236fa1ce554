"""The rule for every file that a stage writes: it replaces only what this product wrote, and never its input.

A file is known by what it holds, and not by a list that is kept somewhere, so the rule also holds for files
that were copied or renamed, and for those of earlier releases.
"""

import json
import re
import struct
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from reasoning.core.errors import UserError
from reasoning.core.workdir import require_writable

DRAWN_BY = "Drawn by tiny-adder"  # stands in the metadata of each figure
UNUSED_MERGE = "Ā Ā"  # the one merge in the vocabulary of every GGUF export
_HEAD = 2**20  # bytes, within which each kind of file shows what it is
_ONLY_MERGE = (
    b"tokenizer.ggml.merges" + struct.pack("<IIQQ", 9, 8, 1, 5) + UNUSED_MERGE.encode()
)  # as GGUF has it
_RESULT_OPENS = b'{\n  "format_version"'
_ROW_FIELDS = (  # for each stage that writes rows, some fields that they all have
    {"problem", "answer", "prediction", "correct", "response"},
    {"problem", "test", "implies", "outcome"},
    {"arm", "n_ignore", "thinking_ended"},
    {"test", "forced_ending", "went_on"},
    {"test", "left_alone", "gave_the_other_answer"},
    {"test", "arm", "pause", "planted"},
    {"budget", "thinking_off", "second_end_mark"},
    {"row", "extracted", "plain_match"},
    {"row", "monitor", "flagged", "unscored"},
    {"run", "variant", "ended", "accuracy"},
)


@dataclass(frozen=True)
class Kind:
    """One kind of file that a stage writes."""

    name: str
    is_one: Callable[[Path], bool]  # whether this product wrote that file
    instead: str = "give another --out"


def may_replace(path: Path, kind: Kind) -> bool:
    """An empty file holds nothing that could be lost."""
    if not path.exists():
        return True
    return path.is_file() and (not path.stat().st_size or kind.is_one(path))


def require_ours(path: Path, kind: Kind, inputs: Iterable[Path | None] = ()) -> None:
    """Fail now, and not after the work is done, unless a file of this kind may be written at `path`."""
    for source in filter(None, inputs):
        if source.exists() and path.exists() and path.samefile(source):
            raise UserError(f"the result would replace {source}, which is this stage's input; {kind.instead}")
    if not (path.is_dir() or may_replace(path, kind)):
        raise UserError(
            f"{path} would be replaced, and it is not {kind.name} that tiny-adder wrote; "
            f"move it away, or {kind.instead}"
        )
    require_writable(path)


def head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_HEAD)


def _is_result(path: Path) -> bool:
    if not (_RESULT_OPENS.startswith(start := head(path)) or re.match(rb'\{\s*"format_version"', start)):
        return False
    try:
        return "settings" in json.loads(path.read_bytes())
    except (ValueError, RecursionError):  # it was cut short
        return _RESULT_OPENS.startswith(start[: len(_RESULT_OPENS)])


def rows_like(fields: Iterable[str] = ()) -> Kind:
    """The rows of any stage, or those with these fields, as a program of the user's may write them."""
    known = [*_ROW_FIELDS, *filter(None, [set(fields)])]

    def is_rows(path: Path) -> bool:
        with path.open("rb") as file, suppress(ValueError, RecursionError):
            first = json.loads(file.readline(64 * _HEAD))
            return isinstance(first, dict) and any(each <= first.keys() for each in known)
        return False

    return Kind("a file of rows", is_rows, "give --out another name, since the rows go beside the result")


RESULT = Kind("a result", _is_result)
PAGE = Kind("a page", lambda path: b"A tiny-adder report</title>" in head(path))
PLAYGROUND = Kind("a playground", lambda path: b"A tiny-adder playground</title>" in head(path))
FIGURE = Kind("a figure", lambda path: DRAWN_BY.encode() in path.read_bytes())
GGUF = Kind(
    "an export",
    lambda path: (start := head(path)).startswith(b"GGUF") and _ONLY_MERGE in start,
    "give the model another name",
)
MODELFILE = Kind(
    "a Modelfile",
    lambda path: bool(re.match(rb"# Written by (to_gguf_adder|train_text)\.py", head(path))),
    "give the model another name",
)
