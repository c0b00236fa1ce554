"""The one reader of tables: JSON Lines, JSON, CSV or Parquet, as people really save them."""

import csv
import json
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple, TextIO

from reasoning.core.errors import UserError
from reasoning.tasks.cells import Chat, Number, as_chat, only_value, parsed

MOST_BYTES = 200_000_000
MOST_ROWS = 500_000
_READ_WHOLE = 20_000_000  # bytes. A larger file of JSON Lines is read a line at a time
QUESTION_COLUMNS = ("question", "problem", "prompt", "instruction", "input", "query")
SEPARATORS = ",;\t|"
SPREADSHEET_ERROR = re.compile(
    r"#(?:N/A|NAME\?|(?:DIV/0|VALUE|REF|NUM|NULL|SPILL|CALC|ERROR)!)|Err:5[0-9]{2}"
)
_TRUTHS = {
    **dict.fromkeys(("true", "yes", "1", "1.0"), True),
    **dict.fromkeys(("false", "no", "0", "0.0"), False),
    **dict.fromkeys(("", "na", "n/a", "nan", "null", "none")),
}
_MOST_TITLE_ROWS = 20
_MOST_DEPTH = 50  # of lists and objects within each other
_DECODER = json.JSONDecoder(parse_float=Number, parse_int=Number)
csv.field_size_limit(MOST_BYTES)

Wanted = Sequence[Sequence[str]]  # for each column that is needed, the names that it may have


class MissingColumn(UserError):
    """`names` are those that the column could have had. The message ends with advice that names no flag."""

    def __init__(self, cause: str, names: Sequence[str], has_header: bool = True) -> None:
        super().__init__(f"{cause}; {'rename one' if has_header else 'add one'}, or see --help")
        self.cause, self.names, self.has_header = cause, names, has_header


@lru_cache(1000)
def plain(name: str) -> str:
    """`Correct Answer` and `correct_answer` are one name. `Problem #` is not `Problem`."""
    return re.sub(r"[\W_]+", " ", re.sub(r"[#№]\W*$", " number", str(name)[:200])).strip().casefold()


@dataclass(frozen=True)
class Record:
    """One row of a table."""

    place: str  # such as "problems.csv, line 3"
    cells: dict[str, object]  # by plain name
    decimal_comma: bool = False  # whether the file may be from a spreadsheet that writes 0,5 for a half
    names: dict[str, str] = field(default_factory=dict)  # by plain name, each column as the file spells it
    number: int = 0  # of its line or row

    def text(self, column: str) -> str:
        value = only_value(self.cells.get(column))
        if isinstance(value, dict | list) and value:
            raise UserError(f"{self.place}: {column!r} holds several values; give one text or number")
        if re.search("[\ud800-\udfff]", str(value)):
            raise UserError(f"{self.place}: {column!r} holds half of a character; mend it")
        is_missing = value in (None, [], {}) or value != value  # NaN is how pandas leaves a cell empty
        return "" if is_missing else str(value).strip()

    def truth(self, column: str) -> bool | None:
        """None if the cell is empty."""
        if (text := self.text(column).lower()) not in _TRUTHS:
            raise UserError(f"{self.place}: {column!r} is {text[:40]!r}; write true or false, or 1 or 0")
        return _TRUTHS[text]

    def chat(self, column: str) -> Chat | None:
        with blamed(self.place):
            return as_chat(self.cells.get(column))

    def with_cell(self, column: str, cell: object) -> "Record":
        return replace(self, cells=self.cells | {column: cell})

    def other_than(self, *columns: str) -> dict[str, object]:
        """The row's other cells, under the file's own names."""
        others = (column for column in self.cells if column not in columns)
        named = {self.names.get(column, column): self.cells[column] for column in others}
        return {name: _as_in_json(cell) for name, cell in named.items() if name}


def _as_in_json(value: object) -> object:
    if isinstance(value, dict):
        return {name: _as_in_json(each) for name, each in value.items()}
    if isinstance(value, list):
        return [*map(_as_in_json, value)]
    return json.loads(value) if isinstance(value, Number) and len(value) < 300 else value


@contextmanager
def blamed(place: object, mark: str = ":") -> Iterator[None]:
    """Within this, an error is the fault of this file or row."""
    try:
        yield
    except UserError as error:
        raise UserError(f"{place}{mark} {error}") from None


def read_records(path: Path, wanted: Wanted, header: Sequence[str] = ()) -> tuple[list[Record], list[str]]:
    """The rows, and for each list of `wanted` names the first that the file has as a column.

    A name such as `reward_model.ground_truth` may be a field within a column. `header` names the columns
    of a table whose first line is already a row.
    """
    _require_file(path)
    records = list(stream_records(path, wanted, header))
    columns = {column for record in records for column in record.cells}
    return records, [next(plain(name) for name in names if plain(name) in columns) for names in wanted]


def stream_records(path: Path, wanted: Wanted, header: Sequence[str] = ()) -> Iterator[Record]:
    """The rows, one by one. JSON Lines may be of any size, since they are never all in memory."""
    if path.suffix.lower() == ".parquet":
        rows = _objects(path, "row", enumerate(_parquet_rows(path), 1), wanted)
    elif _is_long_json_lines(path):
        rows = _objects(path, "line", _json_lines(path), wanted)
    elif is_json(path, text := read_text(path)):
        rows = _json_rows(path, text, wanted)
    else:
        rows = _csv_rows(path, text, wanted, header)
    return whole_table(path, rows, wanted)


def whole_table(path: Path, rows: Iterable[Record], wanted: Wanted) -> Iterator[Record]:
    """The rows that are not empty. Only after the last is a `wanted` column known to be missing."""
    nested, columns = [name for names in wanted for name in names if "." in name], dict[str, None]()
    filled = (row for row in rows if any(value not in (None, "") for value in row.cells.values()))
    for count, row in enumerate(filled, 1):
        if count > MOST_ROWS:
            raise UserError(f"{path} has more than {MOST_ROWS:,} rows; split it")
        yield (record := _with_fields(row, nested))
        columns |= dict.fromkeys(record.cells)
    if not columns:
        raise UserError(f"{path} has no rows; give a file with some")
    for names in wanted:
        if columns.keys().isdisjoint(map(plain, names)):
            raise _lacks(path, names, f"it has {', '.join(map(repr, [*columns][:12]))}")


@contextmanager
def _opened(path: Path) -> Iterator[TextIO]:
    try:
        with path.open(encoding="utf-8-sig") as file:
            yield file
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text; save it as UTF-8 text or as CSV UTF-8") from None


def read_text(path: Path) -> str:
    _require_file(path)
    with _opened(path) as file:
        text = file.read()
    fenced = re.fullmatch(r"(\s*)```\w*(\n.*\n)```\s*", text, re.S)  # as it is copied from a chat
    return fenced[1] + fenced[2] if fenced else text


def _require_file(path: Path) -> None:
    if not path.is_file():
        raise UserError(f"there is no file {path}; check its name")
    if path.stat().st_size > MOST_BYTES:
        raise UserError(f"{path} is over {MOST_BYTES // 10**6} MB; split it")


def _with_fields(record: Record, nested: Sequence[str]) -> Record:
    """The row, with a column for each of these fields that it has."""
    for name in nested:
        value: object = record.cells
        for key in name.split("."):
            within = parsed(value)
            fields = within.items() if isinstance(within, dict) else ()
            value = next((each for known, each in fields if plain(known) == plain(key)), None)
        if value is not None:
            record = replace(record.with_cell(plain(name), value), names=record.names | {plain(name): name})
    return record


def _has(columns: Iterable[str], names: Sequence[str]) -> bool:
    """Whether one of the columns has one of these names, or may hold a field of that name."""
    spellings = {plain(each) for name in names for each in (name, name.partition(".")[0] or name)}
    return not spellings.isdisjoint(map(plain, columns))


def _lacks(path: Path, names: Sequence[str], found: str) -> MissingColumn:
    listed = " or ".join(repr(plain(name)) for name in names[:4])
    return MissingColumn(f"{path} has no column {listed} ({found})", names)


def _require_distinct(place: object, columns: Iterable[str], wanted: Wanted) -> None:
    found = [*map(plain, columns)]
    if twice := [plain(name) for names in wanted for name in names if found.count(plain(name)) > 1]:
        raise UserError(f"{place} has two columns named {twice[0]!r}; rename one")


# JSON and Parquet


def is_json(path: Path, text: str) -> bool:
    return path.suffix.lower() in (".json", ".jsonl") or bool(re.match(r'\s*(?:\[\s*)?(?:\{\s*"|\Z)', text))


def _is_long_json_lines(path: Path) -> bool:
    if not (path.is_file() and path.stat().st_size > _READ_WHOLE):
        return False
    with _opened(path) as file:
        lines = filter(None, map(str.strip, iter(lambda: file.readline(_READ_WHOLE), "")))
        first, second = next(lines, ""), next(lines, "")
    return first[:1] + first[-1:] + second[:1] == "{}{"


def _json_lines(path: Path) -> Iterator[tuple[int, object]]:
    with _opened(path) as file:
        for number, line in enumerate(file, 1):
            yield from _json_values(path, line.rstrip(), number)


def _json_values(path: Path, text: str, first_line: int = 1) -> Iterator[tuple[int, object]]:
    """Each with the line on which it begins."""
    at, line = 0, first_line
    while found := re.compile(r"\S").search(text, at):
        begins = line + text.count("\n", at, found.start())
        try:
            value, end = _DECODER.raw_decode(text, found.start())
            _require_shallow(value)
        except json.JSONDecodeError as error:
            broken = first_line + error.lineno - 1
            raise UserError(f"{path}, line {broken}: not JSON ({error.msg}); mend it") from None
        except RecursionError:
            raise UserError(f"{path}, line {begins}: nested more than {_MOST_DEPTH} deep; mend it") from None
        yield begins, value
        at, line = end, line + text.count("\n", at, end)


def _json_rows(path: Path, text: str, wanted: Wanted) -> Iterator[Record]:
    """One value after another, as in JSON Lines; or one list, alone or in an object that is itself no row."""
    values = list(_json_values(path, text))
    whole = values[0][1] if len(values) == 1 else None
    rows = _rows_within(whole, wanted) if isinstance(whole, dict) else whole
    if isinstance(rows, list):
        return _objects(path, "row", enumerate(rows, 1), wanted)
    return _objects(path, "line", values, wanted)


def _rows_within(whole: dict[str, Any], wanted: Wanted) -> list[Any] | None:
    """The rows of a file that is one object, as pandas' `to_json` saves them. None if it is itself a row."""
    if whole.keys() - {"index"} == {"columns", "data"}:
        with suppress(TypeError, ValueError):
            return [dict(zip(whole["columns"], row, strict=True)) for row in whole["data"]]
    if whole and all(isinstance(each, dict) for each in whole.values()):
        if not any(_has(whole, names) for names in wanted):
            return [*whole.values()]
        labels, *others = (column.keys() for column in whole.values())
        if all(each == labels for each in others) and all(map(str.isdecimal, labels)):
            return [{name: column[label] for name, column in whole.items()} for label in labels]
    if all(_has(whole, names) for names in wanted):
        return None
    lists = [each for each in whole.values() if isinstance(each, list) and each]
    tables = [each for each in lists if all(isinstance(row, dict) for row in each)]
    return tables[0] if len(tables) == 1 else None


def _require_shallow(value: object, depth: int = 0) -> None:
    if depth > _MOST_DEPTH:
        raise RecursionError
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            _require_shallow(each, depth + 1)


def _parquet_rows(path: Path) -> list[object]:
    _require_file(path)
    try:
        from pyarrow import ArrowException, parquet
    except ImportError:
        raise UserError("Parquet needs pyarrow; run: pip install pyarrow") from None
    try:
        return parquet.read_table(path).to_pylist()
    except (ArrowException, ValueError, OSError):
        raise UserError(f"{path} is not a whole Parquet file; fetch or save it again") from None


def _objects(path: Path, unit: str, values: Iterable[tuple[int, object]], wanted: Wanted) -> Iterator[Record]:
    for number, value in values:
        place = f"{path}, {unit} {number}"
        if not isinstance(value, dict):
            raise UserError(f"{place}: not an object with named fields; mend it")
        names = {plain(name): name for name in value}
        if len(names) < len(value):
            _require_distinct(place, value, wanted)
        cells = {column: value[name] for column, name in names.items()}
        yield Record(place, cells, names=names, number=number)


# CSV

# Markdown's fence, or the rule under its table's header.
_LAYOUT = re.compile(r"```\w*|\|?(?: *:?-{3,}:? *\|)+ *(?::?-{3,}:?)?")
_UNIT = re.compile(r"[(\[](?![A-J].$)[^0-9,'\"]+[)\]]")  # (cm) or [text], but not the option (A)


class _Line(NamedTuple):
    place: str
    written: str  # as in the file
    cells: list[str]


def split_line(line: str, separator: str) -> list[str]:
    return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])]


def _csv_rows(path: Path, text: str, wanted: Wanted, given: Sequence[str]) -> Iterator[Record]:
    written = text.split("\n")
    separator, skipped = _find_header(path, written[:_MOST_TITLE_ROWS], wanted, given)
    reader = csv.reader(
        (f"{line}\n" for line in written[skipped:]), delimiter=separator, skipinitialspace=True, strict=True
    )
    lines, end = [], skipped
    try:
        spelt = given or next(reader)
        header, names = [*map(plain, spelt)], {plain(name): name.strip() for name in spelt}
        _require_distinct(path, header, wanted)
        end += reader.line_num
        for row in reader:
            start, end, cells = end, skipped + reader.line_num, [cell.strip() for cell in row]
            place = f"{path}, line {start + 1}"
            if any(cells[len(header) :]):
                raise UserError(
                    f"{place} has more cells than the header; quote a cell that has a {separator!r}"
                )
            is_layout = _LAYOUT.fullmatch(written[start].strip()) or [*map(plain, cells)] == header
            if any(cells) and not is_layout:
                lines.append(_Line(place, "\n".join(written[start:end]), cells))
                yield Record(
                    place, dict(zip(header, cells, strict=False)), separator == ";", names, start + 1
                )
    except csv.Error as error:
        raise UserError(f"{path}, line {end + 1}: {error}; check its quotes") from None
    in_brackets = [line for line in lines if all(map(_UNIT.fullmatch, filter(None, line.cells)))]
    if lines[1:] and in_brackets == lines[:1]:
        raise UserError(f"{lines[0].place} gives units, and is no row; remove it, or else move it down")
    if separator == ",":
        _require_whole_cells(header, lines, {plain(name) for names in wanted for name in names})


def _find_header(path: Path, lines: Sequence[str], wanted: Wanted, given: Sequence[str]) -> tuple[str, int]:
    """The separator, and how many lines stand above the first that has the wanted columns."""
    rows = [(mark, at, split_line(line, mark)) for at, line in enumerate(lines) for mark in SEPARATORS]
    if given:
        if not (fitting := [separator for separator, _, cells in rows if len(cells) == len(given)]):
            raise UserError(
                f"none of the first lines of {path} has {len(given)} cells; give --header a name for each"
            )
        return max(fitting, key=fitting.count), 0

    def has(cells: list[str]) -> list[bool]:
        return [_has(cells, names) for names in wanted]

    separator, skipped, cells = max(rows, key=lambda row: sum(has(row[2])))
    if all(has(cells)):
        return separator, skipped
    if not any(has(cells)):
        separator, skipped, cells = max(rows, key=lambda row: min(len(row[2]), 2))
    shown = f"line {skipped + 1} is {separator.join(cells)[:60]!r}"
    if not any(has(cells)) and any(re.search(r"^\W*[0-9]|\?$|(?:\S+ ){4}", cell[:200]) for cell in cells):
        raise MissingColumn(f"{path} has no header to name its columns ({shown})", wanted[0], False)
    raise _lacks(path, wanted[has(cells).index(False)], shown)


_LEADING_GROUP = re.compile(r"[-$€£]{0,2}[1-9][0-9]{0,2}")
_LATER_GROUP = re.compile(r"[0-9]{3}(?:\.[0-9]+)?(?: \w+)?")
_COUNTS = re.compile(r"\b(?:id|idx|index|number|no|nr|row|line|year|seed|length|tokens)\b")


def _require_whole_cells(header: Sequence[str], lines: Sequence[_Line], read: Collection[str]) -> None:
    """Refuse a row in which a comma may have split a cell of the columns that are `read`, as in 1,000."""
    for at in (at for at, name in enumerate(header[:-1]) if name in read):
        padded = ((line, line.cells + [""] * len(header)) for line in lines)
        pairs = [(line, cells[at], cells[at + 1]) for line, cells in padded]
        may_be_grouped = [
            (line, left, right)
            for line, left, right in pairs
            if _LEADING_GROUP.fullmatch(left) and _LATER_GROUP.fullmatch(right)
            if f"{left},{right}" in line.written and header[at + 1] not in read
        ]
        # The next column is trusted if it holds numbers all the way down, and so has them in its own right.
        is_numeric = all(re.fullmatch(r"-?[0-9.]+", right) for _, _, right in pairs)
        is_trusted = is_numeric and (len(may_be_grouped) < len(pairs) or _COUNTS.search(header[at + 1]))
        is_padded = is_trusted and len({len(right) for _, _, right in pairs}) == 1
        for line, left, right in may_be_grouped:
            if not is_trusted or (right.startswith("0") and not is_padded):
                raise _one_or_two(line, f"{left},{right}")
        for line, left, right in pairs:
            if any(line.cells[at + 2 :]) and (joined := _run_together(line, left, right)):
                raise _one_or_two(line, joined)


def _run_together(line: _Line, left: str, right: str) -> str | None:
    """A sentence, such as `Half of 1, exactly?` or `What is 1,000+5?`, that has taken two cells."""
    is_otherwise_tight = any(f"{a},{b}" in line.written for a, b in pairwise(line.cells) if a and b)
    if right and f"{left}, {right}" in line.written and " " in left and is_otherwise_tight:
        return f"{left}, {right}"
    in_a_number = re.search(r"\b[1-9][0-9]{0,2}$", left) and re.match(r"[0-9]{3}(?![0-9]).*[?+*=]", right)
    is_bare = f"{left},{right}" in line.written
    return f"{left},{right}" if in_a_number and is_bare and "=" not in right[:-1] else None


def _one_or_two(line: _Line, text: str) -> UserError:
    return UserError(
        f"{line.place}: {text[-60:]!r} may be one cell or two; put quotes round each cell of that row, "
        "or save the file with tabs"
    )


# Which column is meant

# Names of columns that hold a part of the question, and of those that hold prose which is no part of it.
_CONTEXT = re.compile(
    r"(?:body|context|passage|paragraph|story|premise|hypothesis|article|document|text|table|background"
    r"|scenario|stem|preamble|facts|instruction|input|choices|options|system|system prompt)s?(?: ?[0-9])?"
)
_REMARK = re.compile(
    r"solution|explanation|rationale|reasoning|steps|working|equation|note|comment|remark|source|title|topic"
    r"|subject|category|url|revision|prediction|response|output|completion|hint"
)
_WORDS_OF_PROSE = 5


def columns_of(records: Sequence[Record]) -> dict[str, str]:
    """For each column that has anything in it, by its plain name, its name as the file spells it."""
    return {
        column: record.names.get(column, column)
        for record in records
        for column, cell in record.cells.items()
        if cell not in (None, "", [])
    }


def are_copies(records: Sequence[Record], one: str, other: str) -> bool:
    return all(record.cells.get(one) == record.cells.get(other) for record in records)


def choose_column(path: Path, records: Sequence[Record], names: Sequence[str], flag: str) -> str:
    """The one column that has one of these `names`. Copies of it do not compete."""
    present = columns_of(records)
    names = [*map(plain, names)]
    found = [name for name in names if name in present] or [n for n in names if n in records[0].cells]
    for other in found[1:]:
        if not are_copies(records, other, found[0]):
            raise UserError(
                f"{path} has both {present[found[0]]!r} and {present[other]!r}; "
                f"say which is meant with {flag}"
            )
    return (found or names)[0]


def find_context(records: Sequence[Record], asked: str, others: Collection[str]) -> list[str]:
    """Columns that may hold more of the question: by their name, or as prose before those that are read."""
    order, found = list(columns_of(records)), []
    used = {asked, *others, *(name for name in QUESTION_COLUMNS if are_copies(records, name, asked))}
    last = max((at for at, column in enumerate(order) if column in used), default=0)
    for at, column in enumerate(order):
        cells = [str(cell) for record in records[:200] if (cell := record.cells.get(column))]
        words = [0 if cell.startswith(("{'", '{"')) else len(cell.split()) for cell in cells]
        is_prose = words and median(words) >= _WORDS_OF_PROSE
        if column not in used and (
            _CONTEXT.fullmatch(column) or (at < last and is_prose and not _REMARK.search(column))
        ):
            found.append(column)
    return found
