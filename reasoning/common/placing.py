"""Where a result goes by default, so that it never takes the place of a result about something else.

A result's subject is what it measured the model on, such as the test set or one problem file. The usual name
goes to the first subject that needs it, and any other gets `NAME@SUBJECT.json`.
"""

import hashlib
import os
from collections.abc import Callable
from pathlib import Path

from reasoning.common.errors import DamagedFile, note
from reasoning.common.results import Json, claim_result, read_result, reading, rows_beside
from reasoning.common.workdir import file_name

SubjectOf = Callable[[Json], str]


def file_subject(path: Path, workdir: Path) -> str:
    """It tells apart two files of one name, and stays the same if they move with the work folder."""
    place = os.path.relpath(path.resolve(), workdir.resolve())
    return f"{file_name(path.stem)[:40]}-{hashlib.sha256(os.fsencode(place)).hexdigest()[:6]}"


def is_set_aside(path: Path) -> bool:
    return "@" in path.stem


def place_for(usual: Path, subject: str, subject_of: SubjectOf) -> Path:
    own = _aside(usual, subject)
    return usual if not own.exists() and _subject_at(usual, subject_of) in (None, subject) else own


def quick_look(usual: Path, limit: int | None) -> Path:
    """A result on the first `limit` problems never takes the usual name, lest it pass for the whole."""
    return _aside(usual, f"first-{limit}") if limit else usual


def is_quick_look(path: Path, limit: int | None) -> bool:
    return bool(limit) and path == quick_look(path.with_stem(path.stem.rpartition("@")[0] or "_"), limit)


def make_room(usual: Path, subject: str, subject_of: SubjectOf) -> None:
    """For a subject that other stages look for under the usual name: set aside a result about another."""
    there = _subject_at(usual, subject_of)
    if there is None or there == subject:
        return
    aside = claim_result(_aside(usual, there), rows=True)
    if rows_beside(usual).exists():
        rows_beside(usual).replace(rows_beside(aside))
    usual.replace(aside)
    note(f"the earlier {usual.name} is kept as {aside}")


def _aside(usual: Path, subject: str) -> Path:
    return usual.with_stem(f"{usual.stem}@{file_name(subject)}")


def _subject_at(path: Path, subject_of: SubjectOf) -> str | None:
    try:
        with reading(path):
            return subject_of(read_result(path))
    except (OSError, DamagedFile):
        return None
