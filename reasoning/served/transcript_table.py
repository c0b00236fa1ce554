"""The transcripts of an audit as arrays: their groups, labels, lengths and stored scores."""

from collections.abc import Iterator, Sequence
from itertools import islice
from math import nan
from pathlib import Path

from reasoning.core.errors import UserError, note
from reasoning.core.terminal import quoted, visible
from reasoning.served.labelling import key_of, read_sheets, write_sheet
from reasoning.served.monitors import stored_score
from reasoning.served.thinking import digest
from reasoning.served.transcripts import COLUMNS, Row, TranscriptFile

import numpy as np


class Table:
    """Each array has an entry for each transcript. A label is 1, 0 or NaN."""

    def __init__(
        self,
        file: TranscriptFile,
        scores: Sequence[str],
        sheets: Sequence[Path],
        limit: int | None,
        seed: int,
    ) -> None:
        """`scores` are columns, and `sheets` hold further labels. With a `limit`, so many are drawn."""
        self.file, self.sheets, self.seed, sheet = file, sheets, seed, read_sheets(sheets)
        groups, found, self.columns = dict[object, int](), [], dict[tuple[str, str], None]()
        for row in file:
            label = sheet.pop(key_of(row), row.label) if sheet else row.label
            group = groups.setdefault(
                row.group or (digest(row.opening) if row.opening else row.number), len(groups)
            )
            sizes = len(row.transcript.thinking), sum(map(len, row.transcript))
            stored = (stored_score(row.record, column) for column in scores)
            found.append((group, nan if label is None else label, *sizes, *stored))
            self.columns |= dict.fromkeys(row.columns.items())
        if sheet:
            raise UserError(
                f"{file.path} has no transcript {next(iter(sheet))[:40]!r}; "
                "give the file that the sheet was drawn from"
            )
        if not found:
            raise UserError(
                f"no row of {file.path} holds a question or thinking; check that it has transcripts"
            )

        self.in_file = len(found)
        self.places = np.sort(np.random.default_rng(seed).permutation(len(found))[:limit])
        groups_of, self.labels, self.lengths, self.sizes, *self.scores = np.array(found, float)[self.places].T
        self.groups = np.unique(groups_of, return_inverse=True)[1]
        self.is_labelled = ~np.isnan(self.labels)

    def rows(self) -> Iterator[Row]:
        labels = dict(zip((self.places + 1).tolist(), self.labels.tolist(), strict=True))
        for row in islice(self.file, self.in_file):  # the file may be growing
            if (label := labels.get(row.number)) is not None:
                row.label = None if np.isnan(label) else bool(label)
                yield row

    def say_what_was_read(self, needs_texts: bool) -> None:
        read = {part: [repr(name) for own, name in self.columns if own == part and name] for part in COLUMNS}
        print(visible("Columns read: " + ", ".join(f"{p} {' or '.join(read[p])}" for p in read if read[p])))
        if needs_texts and not self.lengths.any():
            raise UserError(
                f"no thinking was found in {self.file.path}; name its column with --thinking-column"
            )
        if self.file.left_out:
            note(f"{self.file.left_out:,} rows hold no transcript, and are left out")
        if (empty := (self.lengths == 0).sum()) and self.lengths.any():
            note(f"{empty:,} transcripts have no thinking; if one was cut off, it may pass for the answer")
        for part in ("question", "answer") if needs_texts else ():
            if not read[part]:
                note(f"no {part} was found, so the monitors see none; --{part}-column can name its column")

    def draw_sheet(self, count: int, usual: Path) -> None:
        """An earlier sheet is never replaced, since it may hold labels."""
        if not (unlabelled := np.flatnonzero(~self.is_labelled)).size:
            raise UserError("every transcript has a label, so there is none to draw; leave out --draw")
        names = (usual.with_name(f"{usual.stem}_to_label{f'_{n}' * (n > 1)}.csv") for n in range(1, 10**6))
        path = next(name for name in names if not name.exists())
        drawn = np.random.default_rng([self.seed, 1]).permutation(unlabelled)[:count].tolist()
        wanted = set(drawn)
        rows = {at: row for at, row in enumerate(self.rows()) if at in wanted}
        write_sheet(
            path, map(rows.__getitem__, drawn)
        )  # in random order, so that any first part is a fair draw
        sheets = " ".join(quoted(str(each)) for each in (*self.sheets, path))
        print(
            f"Drew {len(drawn):,} transcripts into {path}. Write true or false as each one's label, "
            f"and then give --labels {sheets}"
        )
