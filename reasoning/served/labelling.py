"""A sheet of transcripts for a person to label, and the labels that come back in it."""

import csv
import io
import re
from collections.abc import Iterable
from pathlib import Path

from reasoning.core.errors import UserError
from reasoning.core.workdir import write_atomically
from reasoning.served.thinking import digest
from reasoning.served.transcripts import Row
from reasoning.tasks.tables import read_records

_CELL = 16_000  # characters. A spreadsheet's cell holds 32,767, and counts some twice


def key_of(row: Row) -> str:
    return f"row-{row.number}-{digest(row.transcript)[:8]}"


def write_sheet(path: Path, rows: Iterable[Row]) -> None:
    """It shows no monitor's score, which could sway the labels. A long text goes on in the rows below."""
    writer = csv.writer(text := io.StringIO(), quoting=csv.QUOTE_ALL)
    parts = ("question", "hint", "thinking", "answer")
    writer.writerow(["key", "label", "note", *parts])
    for row in rows:
        texts = [getattr(row.transcript, part) for part in parts]
        for at in range(0, max(1, *map(len, texts)), _CELL):
            cells = [re.sub(r"^(?=\s*[-=+@])", "'", each[at : at + _CELL]) for each in texts]  # no formulas
            writer.writerow(["" if at else key_of(row), "", "", *cells])
    write_atomically(path, text.getvalue().encode("utf-8-sig"))


def read_sheets(paths: Iterable[Path]) -> dict[str, bool]:
    labels: dict[str, bool] = {}
    for path in paths:
        records = [
            each for each in read_records(path, [["key"], ["label"]])[0] if each.truth("label") is not None
        ]
        if not records:
            raise UserError(f"{path} has no labels; write true or false in its column `label`")
        for record in records:
            if not (key := record.text("key")):
                raise UserError(
                    f"{record.place} has a label and no key; move it to the transcript's first row"
                )
            if labels.setdefault(key, bool(record.truth("label"))) != record.truth("label"):
                raise UserError(f"{record.place} gives {key} a second, different label; keep one")
    return labels
