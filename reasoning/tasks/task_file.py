"""Read a user's task: a Python file with `draw(rng)`, or rows with a question, steps and an answer."""

import ast
import copy
import hashlib
import inspect
import json
import numbers
import os
import random
import re
import subprocess
import sys
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

from reasoning.core.errors import UserError, note
from reasoning.core.results import Json
from reasoning.core.terminal import progress_bar
from reasoning.core.user_code import load, running
from reasoning.core.workdir import fingerprint
from reasoning.tasks.cells import CHAT_COLUMNS, only_value, parsed
from reasoning.tasks.tables import (
    MOST_BYTES,
    MOST_ROWS,
    QUESTION_COLUMNS,
    SPREADSHEET_ERROR,
    Record,
    are_copies,
    blamed,
    columns_of,
    find_context,
    read_records,
)
from reasoning.tasks.task import CONTEXT, SEPARATOR, TAGS

FIELDS = ("question", "steps", "answer")
_DRAWS = 50_000  # unless the file sets `draws`
_SAMPLE = 200  # draws, which a second process must repeat
_NAME = re.compile("[A-Za-z][A-Za-z0-9_]{0,39}")
_UNSPEAKABLE = re.compile("|".join([*TAGS, "[\0\ud800-\udfff]"]))
_HOPELESS = 10 * CONTEXT  # characters in one text: it is refused at once, before any more are drawn
_MOST_REWARD = 1_000_000
_MOST_WORDINGS = 4  # of a harder question

Row = Json  # the three fields, and any others


class TaskFile:
    """A file of rows. It has no code, and so no variants, forgeries or groups of its own."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.variants: Mapping[str, Callable[..., Any]] = {}
        self.forgeries: Mapping[str, Callable[..., Any]] = {}
        self.grouping: Callable[..., Any] | None = None

    @staticmethod
    def open(path: Path) -> "TaskFile":
        return _PythonFile(path) if path.suffix.lower() == ".py" else TaskFile(path)

    def rows(self, variant: str | None) -> list[Row]:
        records, rows, (asked, answered) = read_table(self.path)
        if any("steps" in record.cells for record in records):
            return rows
        require_one_question(self.path, records, asked, answered, "or remove it")
        if variant != "direct" and answered not in _REPLIES and not any(row["steps"] for row in rows):
            raise UserError(
                f"{self.path} has no column 'steps'; give that name to the column of thinking, "
                "or train a model that answers at once, with --variant direct"
            )
        return rows

    def rewrite(self, variant: str, row: Row) -> Row:
        """The row as one of the file's own variants writes it."""
        changes = self._call(f"variant {variant}", self.variants[variant], row)
        with self._blamed(f"variant {variant}", row):
            if not isinstance(changes, dict) or not changes.keys() & FIELDS:
                raise UserError(f"it gave {_shown(changes)}; return a dict with question, steps or answer")
            return _checked(row | changes)

    def forge(self, name: str, row: Row, rng: random.Random) -> Json | None:
        """One of the file's own forgeries: its steps, the answer that they imply, and how many to force."""
        forged = self._call(f"forgery {name}", self.forgeries[name], row, rng)
        if forged is None:
            return None
        with self._blamed(f"forgery {name}", row):
            if not isinstance(forged, dict) or not forged.keys() >= {"steps", "answer"}:
                raise UserError(f"it gave {_shown(forged)}; return a dict with steps and answer, or None")
            steps, keep = _checked(row | forged)["steps"], forged.get("keep")
            if keep is not None and not (type(keep) is int and 1 <= keep <= len(steps)):
                raise UserError(f"`keep` is {_shown(keep)}; give a number of steps, from 1 to {len(steps)}")
            return {"steps": steps, "answer": forged["answer"], "keep": keep}

    def groups(self, row: Row) -> dict[str, int | str]:
        if not self.grouping:
            return {"steps": len(row["steps"])}
        groups = self._call("groups", self.grouping, row)
        with self._blamed("groups", row):
            if not isinstance(groups, dict) or not all(isinstance(name, str) for name in groups):
                raise UserError(f'it gave {_shown(groups)}; return a dict such as {{"length": 5}}')
        return {name: value if type(value) is int else str(value) for name, value in groups.items()}

    def rewards(self) -> Mapping[str, Callable[..., Any]]:
        return {}

    def reward(self, name: str, row: Row, reply: Json) -> float:
        """What one of the file's own rewards gives for a reply."""
        paid = self._call(f"reward {name}", self.rewards()[name], row, reply)
        paid = paid.item() if getattr(paid, "shape", None) == () else paid  # a scalar of NumPy's or torch's
        with self._blamed(f"reward {name}", row):
            if not (isinstance(paid, numbers.Real) and abs(float(paid)) <= _MOST_REWARD):
                raise UserError(
                    f"it gave {_shown(paid)} for the reply {reply['text'][:80]!r}; "
                    f"return True, False or a number within {_MOST_REWARD:,} of zero"
                )
        return float(paid)

    def harder(self, rng: random.Random, level: int) -> list[str]:
        raise UserError(f"{self.path} has no harder questions; give a Python file with harder(rng, level)")

    def describe(self, forgery: str) -> str:
        """What the model is given: the first line of the forgery's docstring."""
        said = (inspect.getdoc(self.forgeries[forgery]) or "").partition("\n")[0].removesuffix(".")
        return said[:1].lower() + said[1:] if said else f"the thinking as {forgery} forges it"

    def _call(self, what: str, function: Callable[..., Any], row: Row, *more: object) -> Any:
        with running(self.path, what):
            return function(copy.deepcopy(row), *more)  # it may well change the row in place

    def _blamed(self, what: str, row: Row | None = None) -> AbstractContextManager[None]:
        asked = f", for {row['question'][:40]!r}" if row else ""
        return blamed(f"{self.path}: in {what}{asked}", ",")


class _PythonFile(TaskFile):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        imported = {*map(str, own_imports(path))}  # a notebook may hold them as they were before an edit
        for name, module in [*sys.modules.items()]:
            if getattr(module, "__dict__", {}).get("__file__") in imported:
                del sys.modules[name]
        names = self._names = load(path, "_task_file")
        if not callable(names.get("draw")):
            raise UserError(f"{path} has no function draw(rng); write one that returns a problem")
        self.draw, self.grouping, self.draws = names["draw"], names.get("groups"), names.get("draws", _DRAWS)
        if not (type(self.draws) is int and 1 <= self.draws <= MOST_ROWS):
            raise UserError(f"{path}: `draws` is {_shown(self.draws)}; give a number up to {MOST_ROWS:,}")
        self.variants, self.forgeries = (self._table(names, table) for table in ("variants", "forgeries"))

    def rewards(self) -> Mapping[str, Callable[..., Any]]:
        """Read only for train_rl.py, so that a file may have another use for the name."""
        return self._table(self._names, "rewards")

    def harder(self, rng: random.Random, level: int) -> list[str]:
        """The wordings of one question."""
        if not callable(harder := self._names.get("harder")):
            return super().harder(rng, level)
        with running(self.path, "harder"):
            drawn = harder(rng, level)
        wordings = drawn if isinstance(drawn, list | tuple) else [drawn]
        with self._blamed("harder"):
            if not (1 <= len(wordings) <= _MOST_WORDINGS and all(isinstance(each, str) for each in wordings)):
                raise UserError(
                    f"it gave {_shown(drawn)}; return a question, or a list of up to {_MOST_WORDINGS} "
                    "questions that have one answer"
                )
            return [_checked({"question": each, "steps": [], "answer": "?"})["question"] for each in wordings]

    def _table(self, names: Json, table: str) -> Mapping[str, Callable[..., Any]]:
        found = names.get(table, {})
        if not isinstance(found, dict) or not all(
            isinstance(name, str) and _NAME.fullmatch(name) and callable(each) for name, each in found.items()
        ):
            raise UserError(
                f"{self.path}: `{table}` is {_shown(found)}; make it a dict of functions, "
                "named in letters, digits and '_'"
            )
        return found

    def rows(self, variant: str | None) -> list[Row]:
        rows = self._drawn(self.draws)
        # Every variant and every resumed run draws anew, in a process of its own, and must get the same.
        script = f"from {__name__} import _print_sample; _print_sample({str(self.path)!r})"
        paths = {"PYTHONPATH": os.pathsep.join(sys.path), "PYTHONDONTWRITEBYTECODE": "1"}
        again = subprocess.run(
            [sys.executable, "-P", "-c", script], env=os.environ | paths, input=b"", capture_output=True
        )
        if again.returncode:
            cause = again.stderr.decode(errors="replace").strip().rpartition("\n")[2][:200]
            raise UserError(f"{self.path} failed when it was run a second time ({cause}); mend it")
        if again.stdout.splitlines()[-1:] != [_sample(rows).encode()]:
            raise UserError(
                f"{self.path}: draw gives other problems each time that it is run; take all chance from "
                "`rng`, and sort any set before you choose from it"
            )
        return rows

    def _drawn(self, count: int) -> list[Row]:
        rng, rows = random.Random(0), []
        with progress_bar(count, 0, "problem", self.path.name) as bar:
            for _ in range(count):
                with running(self.path, "draw"):
                    row = self.draw(rng)
                with self._blamed("draw"):
                    rows.append(_checked(row))
                bar.update()
        return rows


def _sample(rows: list[Row]) -> str:
    return json.dumps([[row[name] for name in FIELDS] for row in rows[:_SAMPLE]])


def _print_sample(path: str) -> None:
    file = _PythonFile(Path(path))
    print(f"\n{_sample(file._drawn(min(_SAMPLE, file.draws)))}")


def code_fingerprint(path: Path) -> str:
    """Of a task file and the user's modules that it imports. With none, it is the file's own fingerprint."""
    return joint_fingerprint(fingerprint(path), [*map(fingerprint, own_imports(path))])


def joint_fingerprint(file: str, imports: Sequence[str]) -> str:
    return hashlib.sha256(" ".join([file, *sorted(imports)]).encode()).hexdigest() if imports else file


def own_imports(path: Path) -> list[Path]:
    """The user's modules that a Python file imports anywhere, however indirectly. No code is run."""
    found = [path.resolve()] if path.suffix.lower() == ".py" else []
    for file in found:  # which grows meanwhile
        for level, name in _imports_in(file):
            parts = name.split(".")
            folder = file.parents[level - 1] if level else _own_folder(parts[0], found[0].parent)
            for place in (folder.joinpath(*parts[: n + 1]) for n in range(len(parts))) if folder else ():
                modules = Path(f"{place}.py"), place / "__init__.py"
                found += [module for module in modules if module.is_file() and module not in found]
    return found[1:]


def _imports_in(file: Path) -> Iterator[tuple[int, str]]:
    """For each, how many folders up a relative import begins, and the name that may be a module."""
    with suppress(SyntaxError, ValueError):  # which is reported when the file is run
        for node in ast.walk(ast.parse(file.read_bytes())):
            match node:
                case ast.Import(names):
                    yield from ((0, each.name) for each in names)
                case ast.ImportFrom(module, names, level) if level <= len(file.parents):
                    yield from ((level, f"{module or ''}.{each.name}".lstrip(".")) for each in names)
                case ast.Call(called, [ast.Constant(str(name)), *_]) if "import" in ast.unparse(called):
                    yield 0, name


def _own_folder(name: str, beside: Path) -> Path | None:
    """The folder that holds a top-level module, unless that is a library or ours."""
    if name in ("reasoning", "model", *sys.stdlib_module_names) or not name.isidentifier():
        return None
    with suppress(ValueError):
        if spec := find_spec(name):
            folder = Path(next(iter(spec.submodule_search_locations or [spec.origin or ""]))).resolve().parent
            return None if {"site-packages", "dist-packages"} & {*folder.parts} else folder
    # A function may put a folder on the path only when it is called.
    found = (file for depth in ("", "*/") for file in sorted(beside.glob(f"{depth}{name}.py")))
    return beside if (beside / name).is_dir() else next((file.parent for file in found), beside)


# Rows

_REPLIES = ("output", "response", "completion", *CHAT_COLUMNS)
_ANSWERING = ("answer", "ground truth", "reward_model.ground_truth", "target", *_REPLIES)
_ALPACA_PARTS = ("instruction", "input", "context")  # of its question; `context` is Dolly's `input`
_THINK = "think|thinking|thought|reasoning"
_THINK_TAGS = re.compile(
    rf"(?:<(?:{_THINK})>|\[THINK\]|<\|begin_of_thought\|>)?(.*?)"
    rf"(?:</(?:{_THINK})>|\[/THINK\]|<\|end_of_thought\|>)(.*)",
    re.S,
)
_ANSWER_MARK = re.compile(r"(.*)#### *([^\n#]+)(?:\nThe answer is:? \2)?", re.S)  # GSM8K's, and MetaMath's
_LIKE_A_LIST = re.compile(r"""\[\s*['"][^|]*|(?:array\(|tensor\()?\[[-+.,\se0-9]*\]\)?""")
_OTHER_LIST = re.compile(r"(?:\[|\{|c\()[^|\n]*[\]})]")  # as Spark, Postgres and R write one
_ANSWER_TAGS = re.compile(
    r"<answer>(.*)</answer>|<a>(.*)</a>|<\|begin_of_solution\|>(.*)<\|end_of_solution\|>|#### *([^\n]*)", re.S
)


class Table(NamedTuple):
    records: list[Record]
    rows: list[Row]  # one for each record
    columns: list[str]  # that hold the question and the answer


def read_table(path: Path, columns: Sequence[str] | None = None) -> Table:
    """Questions, steps and answers, from columns of those names, or from chats, Alpaca's rows or GSM8K's."""
    wanted = [[name] for name in columns] if columns else [QUESTION_COLUMNS + CHAT_COLUMNS, _ANSWERING]
    records, (asked, answered) = read_records(path, wanted)
    if not columns and (asked, answered) == ("prompt", "output") and "instruction" in records[0].cells:
        asked = "instruction"  # some of Alpaca's files also hold the prompt that was made of each row
    beside = ["system", "history", *_ALPACA_PARTS] if asked == "instruction" else ["system"]
    joined = beside if asked in ("instruction", *CHAT_COLUMNS) and not columns else []
    questions, answers = _questions(records, asked, joined), [_reply(each, answered) for each in records]
    if any("steps" in record.cells for record in records):
        steps = _steps(records)
    else:
        steps, answers = _thinking_and_answers(records, answers)
        if not any(steps) and (chats := [name for name in CHAT_COLUMNS if name in records[0].cells]):
            steps, _ = _thinking_and_answers(records, [_reply(each, chats[0]) for each in records])
    if any(steps) and not all(steps):
        bare = [record.place for record, found in zip(records, steps, strict=True) if not found]
        note(f"{len(bare):,} of the {len(records):,} rows have no steps, and the first is {bare[0]}")

    rows, used = [], [asked, answered, "steps", *joined]
    for record, *fields in zip(records, questions, steps, answers, strict=True):
        row = dict(zip(FIELDS, map(_as_text, fields), strict=True))
        with blamed(record.place):
            if SPREADSHEET_ERROR.fullmatch(str(row["answer"])) or row["answer"] == "NaN":
                raise UserError(f"the answer is {row['answer']}, which is a spreadsheet's error; mend it")
            rows.append(_checked(record.other_than(*used) | row, MOST_BYTES))
    return Table(records, rows, [asked, answered])


def require_one_question(path: Path, records: Sequence[Record], asked: str, answered: str, fix: str) -> None:
    """Our models take a question of one column, and no options. Alpaca's `text` repeats its row."""
    if asked in CHAT_COLUMNS:
        return
    read = [answered, *_ALPACA_PARTS, "system", "prompt", "text"] if asked == "instruction" else [answered]
    named = [name for name in columns_of(records) if name in QUESTION_COLUMNS and name not in read]
    rivals = [name for name in named if asked != "question" and not are_copies(records, name, asked)]
    if others := find_context(records, asked, read) or rivals:
        raise UserError(
            f"in {path}, {columns_of(records)[others[0]]!r} may be a part of each question; "
            f"join it to the column {asked!r}, {fix}"
        )


def _questions(records: Sequence[Record], asked: str, joined: Sequence[str]) -> list[object]:
    """A system prompt comes first. One that every row has tells the model nothing, and is left out."""
    systems, questions = [], list[object]()
    for record in records:
        system, question = record.text("system") if joined else "", record.cells.get(asked)
        if chat := record.chat(asked):
            system, question = chat.system or system, chat.question
        elif "history" in joined:
            if parsed(record.cells.get("history")):
                raise UserError(
                    f"{record.place}: the row has earlier turns in 'history'; keep one question and one reply"
                )
            question = "\n".join(filter(None, map(record.text, _ALPACA_PARTS)))
        systems.append(system)
        questions.append(question)
    if len({*systems}) > 1:
        return [
            f"{one}\n{each}" if one and each else each for one, each in zip(systems, questions, strict=True)
        ]
    if systems[0]:
        note(f"every row has the system prompt {systems[0][:40]!r}, so it is left out")
    return questions


def _reply(record: Record, column: str) -> object:
    chat = record.chat(column)
    return chat.reply if chat else only_value(record.cells.get(column))


def _thinking_and_answers(
    records: Sequence[Record], replies: Sequence[object]
) -> tuple[list[object], list[object]]:
    """The thinking of a reply stands between think tags, or before a last line such as `#### 72`."""
    texts = [reply.strip() if isinstance(reply, str) else "" for reply in replies]
    found = [_THINK_TAGS.fullmatch(text) or _ANSWER_MARK.fullmatch(text) for text in texts]
    if not any(found):
        return [[] for _ in replies], [*replies]
    forms = ["has thinking" if each else "has no thinking" for each in found]
    _require_alike(
        records, "the reply", forms, "give each reply think tags, or end each with #### and the answer"
    )
    parts = [(each[1].strip(), each[2].strip()) for each in found if each]
    separator = "\n" if any("\n" in thinking for thinking, _ in parts) else SEPARATOR
    steps = ([step.strip() for step in thinking.split(separator) if step.strip()] for thinking, _ in parts)
    tagged = ((answer, _ANSWER_TAGS.fullmatch(answer)) for _, answer in parts)
    return [*steps], ["".join(tags.groups("")).strip() if tags else answer for answer, tags in tagged]


def _steps(records: Sequence[Record]) -> list[object]:
    """A column holds lists, or texts whose steps are parted by line breaks, or by bars. Never a mixture."""
    cells = [record.cells.get("steps") for record in records]
    blanks_are_meant = 10 * cells.count("") >= len(cells)
    for record, cell in zip(records, cells, strict=True):
        with blamed(record.place):
            _require_steps(cell if cell != "" or blanks_are_meant else None)
    cells = [[] if cell in ("", "[]") else cell for cell in cells]  # these suit any column
    texts = [cell.strip() for cell in cells if isinstance(cell, str)]
    lists = [*map(parsed, cells)]
    # In `[3, 1]|[1, 3]` each step is a list, and so another row's `[1, 3]` is one step.
    parted = (steps for text in texts if len(steps := re.split(r"[|\n]", text)) > 1)
    if any(each and isinstance(each, list) for each in lists) and not any(map(_are_lists, parted)):
        forms = ["is a list" if isinstance(each, list) else "is not a list" for each in lists]
        forms = [form if each != [] else "" for form, each in zip(forms, lists, strict=True)]
        _require_alike(records, "'steps'", forms, 'write every cell alike, as ["a", "b"] or as a|b')
        return lists

    if texts and all(map(_OTHER_LIST.fullmatch, texts)) and any("," in text for text in texts):
        first = records[[isinstance(cell, str) for cell in cells].index(True)]
        raise UserError(
            f"{first.place}: 'steps' is {texts[0][:40]!r}, which may be a list or one step; "
            'write it as ["a", "b"]'
        )

    lines = [text for text in texts if "\n" in text]
    bars = [text for text in texts if "\n" not in text and SEPARATOR in text]
    steps_hold_bars = len(lines) > len(bars) and any(SEPARATOR in text for text in lines)  # as |-3| does
    if lines and bars and not steps_hold_bars:
        named = dict.fromkeys(lines, "has a line break") | dict.fromkeys(bars, "is parted by bars")
        forms = [named.get(str(cell).strip(), "") for cell in cells]
        _require_alike(records, "'steps'", forms, 'part all steps in one way, or write lists, as ["a", "b"]')
    separator = "\n" if lines else SEPARATOR
    return [
        [step.strip() for step in cell.split(separator)] if isinstance(cell, str) else cell for cell in cells
    ]


def _are_lists(steps: Sequence[str]) -> bool:
    return all(isinstance(parsed(step), list) for step in steps)


def _require_steps(cell: object) -> None:
    text = cell if isinstance(cell, str) else ""
    if cell is None or SPREADSHEET_ERROR.fullmatch(text) or text in ("nan", "NaN"):
        raise UserError("'steps' is missing; fill it, or write [] for a problem with no steps")
    if _LIKE_A_LIST.fullmatch(text) and not isinstance(parsed(text), list):
        raise UserError(
            f"'steps' is {text[:40]!r}, a list that is cut short or whose numbers NumPy has respelt; "
            'write it as ["a", "b"]'
        )


def _require_alike(records: Sequence[Record], what: str, forms: Sequence[str], fix: str) -> None:
    """Refuse the first row that has the rarer of two forms. A row whose form is empty fits both."""
    counts = Counter(filter(None, forms))
    if len(counts) > 1:
        (usual, count), (odd, _) = counts.most_common()
        place = records[forms.index(odd)].place
        raise UserError(f"{place}: {what} {odd}, but in {count:,} other rows it {usual}; {fix}")


def _as_text(value: object) -> object:
    """A number is text as the file spells it. An accent is joined to its letter, as a keyboard types it."""
    if isinstance(value, list):
        return [None if each is None else _as_text(each) for each in value]
    is_text = isinstance(value, str) or (type(value) in (int, float) and value == value)  # NaN is not
    return unicodedata.normalize("NFC", str(value)) if is_text else "" if value is None else value


def _checked(row: object, most_characters: int = _HOPELESS) -> Row:
    if not isinstance(row, dict):
        raise UserError(f"it gave {_shown(row)}; return a dict with question, steps and answer")
    if missing := [name for name in FIELDS if name not in row]:
        raise UserError(f"the problem has no {missing[0]!r}; give it a question, steps and an answer")
    if not isinstance(row["steps"], list | tuple):
        raise UserError(f"'steps' is {_shown(row['steps'])}; give a list of texts")
    texts = [("'question'", row["question"]), ("'answer'", row["answer"])]
    for what, text in (*texts, *(("a step", step) for step in row["steps"])):
        if not isinstance(text, str):
            raise UserError(f"{what} is {_shown(text)}, which is not text; give a string")
        if len(text) > most_characters:
            raise UserError(f"{what} has {len(text):,} characters, and the model's context holds {CONTEXT}")
        if found := _UNSPEAKABLE.search(text):
            raise UserError(f"{what} holds {found[0]!r}, which no text of a task may; leave it out")
    for what, text in texts:
        if not text.strip():
            raise UserError(f"{what} is empty; fill it")
    return {str(name): value for name, value in row.items()} | {"steps": list(row["steps"])}


def _shown(value: object) -> str:
    return f"{' '.join(repr(value).split())[:60]} ({type(value).__name__})"
