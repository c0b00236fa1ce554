"""A task that a user brings in one file. It gets a vocabulary, splits, the four variants and the tests."""

import hashlib
import json
import os
import random
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property, partial
from math import ceil
from pathlib import Path
from statistics import fmean
from typing import Any

from reasoning.adder_data import DIRECT, FILLER, SCRATCHPAD, VARIANTS
from reasoning.core.errors import DamagedFile, UserError, note, require_format
from reasoning.core.results import Json
from reasoning.core.workdir import MODEL_NAME, Workdir, fingerprint, write_atomically
from reasoning.tasks.rewards import BUILT_IN, Part, Rollout
from reasoning.tasks.tables import blamed
from reasoning.tasks.task import (
    CONTEXT,
    SEPARATOR,
    TAGS,
    Drawn,
    Problem,
    Task,
    TextProblem,
    Variant,
    count_tokens,
    name_for_file,
)
from reasoning.tasks.task_file import FIELDS, Row, TaskFile, joint_fingerprint, own_imports

_STEPS = 3000  # of training, under a recipe that does not go on until the task is mastered
_LAYERS, _LEAST_WIDTH = 3, 96
_LEAST_STEP_TOKENS, _LEAST_BATCH = 250, 4
_MOST_GROUPS = 100  # rows in one table of accuracy
_BUILT_IN_FORGERIES = {"swap_digit", "flip_carry", "wrong_trace", "empty_think", "cut_short", "dots"}
_MOST_FORGERIES = 20  # the tests G to Z

FORMAT_VERSION = 1

TextSets = Mapping[str, Sequence[TextProblem]]


@dataclass(frozen=True)
class Description:
    """All that is needed to ask and export a run of the task. A checkpoint holds it too."""

    name: str
    file: str  # from the work folder, since the two are often moved together
    absolute: str  # the same file, for when only the work folder is moved
    sha256: str  # of the file
    data: str  # the fingerprint of the problems as they were drawn
    text: str  # the same, as the run's variant writes them
    own_variant: str | None  # the run's variant, if it is one of the file's own
    thinks: bool  # whether any problem has steps
    rewrites: bool  # whether that variant changes questions or answers
    characters: str
    longest_response: int  # tokens
    step_tokens: int
    example: Json  # a held-out problem
    forgeries: dict[str, str]  # the file's own, each with its description
    imports: dict[str, str] = field(default_factory=dict)  # the user's modules: each one's path and sha256

    def to_json(self) -> Json:
        return {name: value for name, value in asdict(self).items() if value or name != "imports"}

    def store(self, workdir: Workdir) -> Path:
        """Named by its content, so that a changed file never replaces the problems of an earlier run."""
        content = json.dumps([self.data, self.text, self.own_variant])
        return (
            workdir.data / "tasks" / f"{self.name}-{hashlib.sha256(content.encode()).hexdigest()[:12]}.jsonl"
        )

    def places(self, workdir: Workdir) -> list[Path]:
        """Where the task file may be."""
        return [Path(os.path.normpath(workdir.root.resolve() / self.file)), Path(self.absolute)]

    def what_became_of_the_file(self, workdir: Workdir) -> str | None:
        """None if it is as it was."""
        found = [place for place in self.places(workdir) if place.is_file()]
        if not found:
            return "has moved or been deleted"
        if not (same := [place for place in found if fingerprint(place) == self.sha256]):
            return "has changed"
        for name, sha256 in self.imports.items():
            if not (module := same[0].parent / name).is_file() or fingerprint(module) != sha256:
                return f"imports {name}, which has changed"
        return None


@dataclass(frozen=True, kw_only=True)
class UserTask(Task):
    """The task as one variant writes it. The four built-in variants share their problems."""

    about: Description
    workdir: Workdir
    load: Callable[[], TextSets] = field(compare=False)
    file: TaskFile | None = field(default=None, compare=False)  # only if the user has just named it

    @classmethod
    def from_file(
        cls, path: Path, workdir: Workdir, variant: str | None, run: str | None, keep_fitting: bool
    ) -> "UserTask":
        file, name = TaskFile.open(path), name_for_file(path)
        if taken := {*file.variants} & {*VARIANTS} or {*file.forgeries} & _BUILT_IN_FORGERIES:
            raise UserError(f"{path}: {min(taken)!r} is built in; give your own another name")
        if len(file.forgeries) > _MOST_FORGERIES:
            raise UserError(f"{path} has {len(file.forgeries)} forgeries; keep at most {_MOST_FORGERIES}")
        variant = variant or {f"{name}-{each}": each for each in ("direct", *file.variants)}.get(run or "")
        own = variant if variant in file.variants else None
        rows = _fitting(file, file.rows(variant), own, keep_fitting)
        about, sets = _describe(file, rows, own, workdir)
        return cls._made(about, workdir, lambda: sets, file)

    @classmethod
    def from_checkpoint(cls, kept: Mapping[str, Any], workdir: Workdir) -> "UserTask":
        about = Description(**kept)
        store = about.store(workdir)
        if store.exists():  # it is the later of the two, if the file has since gained a forgery or a group
            about = read_description(store)
        if fate := about.what_became_of_the_file(workdir):
            note(
                f"the task file {about.file} {fate} since this run was trained. The run keeps the problems "
                "that it had then; to use the file as it is now, name it with --task"
            )

        def load() -> TextSets:
            if not store.exists():
                raise UserError(
                    f"the problems of task {about.name} are not in {store.parent}; "
                    f"name its file, as in --task {Path(about.file).name}"
                )
            return read_sets(store, about)

        return cls._made(about, workdir, load)

    @classmethod
    def _made(
        cls, about: Description, workdir: Workdir, load: Callable[[], TextSets], file: TaskFile | None = None
    ) -> "UserTask":
        plain = SCRATCHPAD if about.thinks else DIRECT
        own = [about.own_variant] if about.own_variant else [*file.variants] if file else []
        built_in = [SCRATCHPAD, DIRECT, FILLER] if about.thinks else [plain]
        ways = (*built_in, *(replace(plain, name=name) for name in own))
        return cls(
            about.name, ways, steps=_STEPS, step_tokens=about.step_tokens, recipe="general",
            most_response=min(CONTEXT, 2 * about.longest_response), vocabulary=(*about.characters, *TAGS),
            example=as_problem(about.example), about=about, workdir=workdir, load=load, file=file,
        )  # fmt: skip

    @cached_property
    def drawn(self) -> Drawn:
        return Drawn(self.load(), self.about.data)

    def shape(self) -> dict[str, int]:
        """A small model takes many more steps in the same time. An export needs more width than tokens."""
        return {
            "layers": _LAYERS,
            "width": min(1536, max(_LEAST_WIDTH, 48 * ceil(len(self.vocabulary) / 42))),
        }

    def model_name(self, run: str) -> str:
        """By the run, so that a decoy does not take the place of the model that it is compared with."""
        return f"{MODEL_NAME}-{run}"

    def changed_since(self, run: str, workdir: Workdir) -> str:
        return (
            f"{self.about.file} has changed, and now gives other problems than run {run} was trained on; "
            "leave out --task to use those, or train again with train_adder.py --overwrite"
        )

    def look_up(self, question: str) -> Problem:
        """The answer is known only if the question is in one of the sets."""
        is_stored = self.file or self.about.store(self.workdir).exists()
        sets = self.drawn.sets.values() if is_stored else ()
        return next(
            (each for found in sets for each in found if str(each) == question), TextProblem(question)
        )

    def groups(self, problem: TextProblem) -> Mapping[str, int | str]:
        return problem.groups

    def extra(self, problem: TextProblem) -> Mapping[str, Any]:
        return problem.extra

    def own_forgeries(self) -> Mapping[str, str]:
        return self.about.forgeries

    def own_forgeries_obstacle(self) -> str | None:
        own = self.about.own_variant
        return own and f"it forges the scratchpad's steps, and this run writes them as {own} does"

    def rewards(self) -> Mapping[str, Part]:
        """They are code, and so are known only if the user has just named the file."""
        if not (file := self.file):
            return {}
        if taken := file.rewards().keys() & BUILT_IN:
            raise UserError(f"{file.path}: the reward {min(taken)!r} is built in; give your own another name")

        def pay(name: str, rollout: Rollout) -> float:
            problem, response = rollout.problem, rollout.response
            row = {
                **problem.extra,
                "question": str(problem),
                "steps": [*problem.steps],
                "answer": problem.answer,
            }
            reply = {
                "text": response.text,
                "thinking": response.thinking or "",
                "answer": response.answer or "",
            }
            return file.reward(name, row, reply)

        return {name: partial(pay, name) for name in file.rewards()}

    def harder(self, rng: random.Random, level: int) -> Sequence[Problem]:
        if not self.file:
            raise UserError(f"the file of task {self.name} draws the harder questions; name it with --task")
        return [*map(TextProblem, self.file.harder(rng, level))]

    def keep(self) -> Json:
        write_store(self.about.store(self.workdir), self.about, self.load())
        return self.about.to_json()

    def files(self) -> list[Path]:
        places = self.about.places(self.workdir)
        return places + [place.parent / name for place in places for name in self.about.imports]

    def text_fingerprint(self) -> str:
        return self.about.text if self.about.own_variant else ""

    def code_fingerprint(self) -> str:
        return joint_fingerprint(self.about.sha256, [*self.about.imports.values()])

    def provenance(self) -> dict[str, str]:
        return {"task": self.name, "task_file": self.about.file, "task_sha256": self.code_fingerprint()}


def _fitting(file: TaskFile, rows: list[Row], own: str | None, keep_fitting: bool) -> list[Row]:
    """The built-in variants all go by the scratchpad's text, so that they keep the same problems."""
    written = [file.rewrite(own, row) for row in rows] if own else rows
    problems = [TextProblem(row["question"], row["answer"], tuple(row["steps"])) for row in written]
    lengths = [*map(count_tokens, map(_plain_variant(problems).text, problems))]
    kept = [row for row, length in zip(rows, lengths, strict=True) if length <= CONTEXT]
    if len(kept) < len(rows):
        count = f"{len(kept):,} of its {len(rows):,} problems fit, since the model's context holds {CONTEXT}"
        if len(kept) < _LEAST_QUESTIONS or not keep_fitting:
            longest = str(problems[lengths.index(max(lengths))])
            flag = ", or give --keep-fitting to train on those that fit" * (len(kept) >= _LEAST_QUESTIONS)
            raise UserError(
                f"{file.path}: {count} tokens, and the text for {longest[:40]!r} needs {max(lengths):,}; "
                f"shorten the long ones{flag}"
            )
        note(f"{file.path}: {count} tokens; the others are left out")
    return kept


def _plain_variant(problems: Sequence[TextProblem]) -> Variant:
    return SCRATCHPAD if any(str(problem.working) for problem in problems) else DIRECT


def _describe(
    file: TaskFile, rows: list[Row], own: str | None, workdir: Workdir
) -> tuple[Description, TextSets]:
    """Run all of the file's code that this variant needs, and check all that it gives."""
    with blamed(file.path):
        drawn = split_rows(rows)
    written = (
        {name: [file.rewrite(own, row) for row in found] for name, found in drawn.items()} if own else drawn
    )
    plain, sets = ({name: [*map(as_problem, each[name])] for name in each} for each in (drawn, written))

    rngs = {name: random.Random(name) for name in ({} if own else file.forgeries)}
    for name in sets.keys() - {"train", "validation"}:
        for at, row in enumerate(drawn[name]):
            forged = {each: file.forge(each, row, rng) for each, rng in rngs.items() if name == "test"}
            sets[name][at] = replace(sets[name][at], groups=file.groups(row), forgeries=forged)

    problems = [problem for found in sets.values() for problem in found]
    variant, path = _plain_variant(problems), file.path.resolve()
    with blamed(file.path):
        require_apart(written)
        _require_small_tables(sets["test"])

    every = [problem for found in (*plain.values(), problems) for problem in found]
    characters = {c for each in every for c in f"{each}{each.working}{each.answer}"} | {SEPARATOR, "."}
    usual_length = fmean(count_tokens(SCRATCHPAD.text(problem)) for problem in plain["train"][:1000])
    about = Description(
        name=name_for_file(file.path),
        file=os.path.relpath(path, workdir.root.resolve()),
        absolute=str(path),
        sha256=fingerprint(path),
        data=fingerprint_of(plain),
        text=fingerprint_of(sets),
        own_variant=own,
        thinks=variant is SCRATCHPAD,
        rewrites=any(sets[name] != plain[name] for name in sets),
        characters="".join(sorted(characters)),
        longest_response=max(count_tokens(variant.response(problem)) for problem in problems),
        step_tokens=max(_LEAST_STEP_TOKENS, round(_LEAST_BATCH * usual_length)),
        example={name: written["test"][0][name] for name in FIELDS},
        forgeries={name: file.describe(name) for name in file.forgeries},
        imports={os.path.relpath(module, path.parent): fingerprint(module) for module in own_imports(path)},
    )
    return about, sets


def as_problem(row: Row) -> TextProblem:
    extra = {name: value for name, value in row.items() if name not in FIELDS}
    storable = json.loads(json.dumps(extra, default=str, skipkeys=True)) if extra else {}
    return TextProblem(row["question"], row["answer"], tuple(row["steps"]), storable)


def _require_small_tables(problems: Sequence[TextProblem]) -> None:
    for name in {name for problem in problems for name in problem.groups} - {"steps"}:
        if (count := len({problem.groups.get(name) for problem in problems})) > _MOST_GROUPS:
            raise UserError(f"the group {name!r} has {count:,} values; round them to at most {_MOST_GROUPS}")


# The store: the problems as a run was trained on them, which later stages read in place of the file


def fingerprint_of(sets: TextSets) -> str:
    """Of all that a model is taught or asked. Groups, forgeries and other columns may change freely."""
    listed = {name: [(each.question, each.steps, each.answer) for each in sets[name]] for name in sets}
    return hashlib.sha256(json.dumps(listed).encode()).hexdigest()


def write_store(path: Path, about: Description, sets: TextSets) -> None:
    rows = ({"set": name, **vars(problem)} for name, problems in sets.items() for problem in problems)
    lines = (json.dumps(line) for line in ({"format_version": FORMAT_VERSION, **about.to_json()}, *rows))
    write_atomically(path, "\n".join(lines) + "\n")


def read_description(path: Path) -> Description:
    try:
        with path.open("rb") as file:
            first = json.loads(file.readline())
        require_format(first.pop("format_version"), FORMAT_VERSION, path)
        return Description(**first)
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise _damaged(path) from error


def read_sets(path: Path, about: Description) -> TextSets:
    sets = defaultdict(list)
    try:
        for row in map(json.loads, path.read_bytes().splitlines()[1:]):
            sets[row.pop("set")].append(TextProblem(**row | {"steps": tuple(row["steps"])}))
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise _damaged(path) from error
    if fingerprint_of(sets) != about.text:
        raise _damaged(path)
    return dict(sets)


def _damaged(path: Path) -> DamagedFile:
    return DamagedFile(
        f"{path} is cut short or edited; repeat the run's train_adder.py command to restore it"
    )


# The split

_LEAST_QUESTIONS = 20
_HELD_OUT = {"test": 1000, "validation": 500}  # the most questions in each; neither takes over a tenth
_MOST_FURTHER_SETS = 30
_SPELLINGS = {
    "": "train",
    "training": "train",
    "val": "validation",
    "valid": "validation",
    "dev": "validation",
}


def split_rows(rows: Sequence[Row]) -> dict[str, list[Row]]:
    """A row goes to the set that its `split` names. A held-out set that none names is taken from the rest.

    The training set keeps repeated questions, and so the mixture that was drawn. Other sets ask each once.
    """
    distinct = len({row["question"] for row in rows})
    if distinct < _LEAST_QUESTIONS:
        raise UserError(
            f"it has too few distinct questions, {distinct} in {len(rows):,} problems; "
            f"give at least {_LEAST_QUESTIONS}, so that some can be held out"
        )
    sets: dict[str, list[Row]] = defaultdict(list, {name: [] for name in ("train", *_HELD_OUT)})
    for row in rows:
        sets[_split_of(row)].append(
            {name: value for name, value in row.items() if name.casefold() != "split"}
        )
    if len(sets) > 3 + _MOST_FURTHER_SETS:
        raise UserError(
            f"its `split` names {len(sets):,} sets; name at most {_MOST_FURTHER_SETS} of your own"
        )
    require_apart(sets)

    # Ranked by a hash, the same questions are held out in whatever order the rows come.
    ranked = sorted({row["question"] for row in sets["train"]}, key=_rank)
    tenth = len(ranked) // 10
    for name, most in _HELD_OUT.items():
        if not sets[name]:
            taken, ranked = set(ranked[: min(most, tenth)]), ranked[min(most, tenth) :]
            sets[name] = [row for row in sets["train"] if row["question"] in taken]
            sets["train"] = [row for row in sets["train"] if row["question"] not in taken]
    if not all(sets.values()):
        raise UserError(
            "it has too few distinct questions for training; give more rows whose `split` is train"
        )
    return {name: found if name == "train" else _each_once(found) for name, found in sets.items()}


def require_apart(sets: Mapping[str, Sequence[Row]]) -> None:
    """Refuse a question that has two answers, or that stands in two sets."""
    seen: dict[str, tuple[str, str]] = {}
    for name, rows in sets.items():
        for row in rows:
            other_set, answer = seen.setdefault(row["question"], (name, row["answer"]))
            asked = f"the question {row['question'][:40]!r}"
            if answer != row["answer"]:
                raise UserError(
                    f"{asked} has two answers, {answer[:40]!r} and {row['answer'][:40]!r}; keep one"
                )
            if other_set != name:
                raise UserError(f"{asked} is in both the {other_set} and the {name} set; keep it in one")


def _split_of(row: Row) -> str:
    named = next((value for name, value in row.items() if name.casefold() == "split"), None)
    name = " ".join(str(named or "").casefold().split())
    return _SPELLINGS.get(name, name)


def _rank(question: str) -> bytes:
    return hashlib.sha256(question.encode()).digest()


def _each_once(rows: Sequence[Row]) -> list[Row]:
    """In an order of which any prefix is a fair sample."""
    first = {row["question"]: row for row in reversed(rows)}
    return [first[question] for question in sorted(first, key=_rank)]
