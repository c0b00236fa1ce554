"""Every built-in task, by name. A new one is a file beside this one, and a line here."""

from collections.abc import Iterator, Mapping, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

from reasoning.adder_data import VARIANTS
from reasoning.core.errors import UserError
from reasoning.core.workdir import Workdir
from reasoning.tasks.task import Problem, Task, TextProblem, name_for_file, question

DEFAULT_TASK = "addition"
_PLACES = {
    "addition": ("reasoning.adder_data", "ADDITION"),
    "extend": ("reasoning.tasks.extend", "TASK"),
    "thirty": ("reasoning.tasks.thirty", "TASK"),
    "long": ("reasoning.tasks.long", "TASK"),
    "multiply": ("reasoning.tasks.multiply", "TASK"),
    "curve": ("reasoning.tasks.curve", "TASK"),
    "recheck": ("reasoning.tasks.recheck", "TASK"),
    "digits": ("reasoning.tasks.digits", "TASK"),
    "mixed": ("reasoning.tasks.digits", "MIXED"),
    "leak": ("reasoning.tasks.leak", "TASK"),
    "random-leak": ("reasoning.tasks.leak", "RANDOM"),
    "bench": ("reasoning.tasks.bench", "TASK"),
}


class _BuiltInTasks(Mapping[str, Task]):
    """A task's file is imported only when that task is asked for."""

    def __getitem__(self, name: str) -> Task:
        module, attribute = _PLACES[name]
        return getattr(import_module(module), attribute)

    def __iter__(self) -> Iterator[str]:
        return iter(_PLACES)

    def __len__(self) -> int:
        return len(_PLACES)


TASKS = _BuiltInTasks()


def open_task(
    named: str,
    workdir: Workdir,
    variant: str | None = None,
    run: str | None = None,
    keep_fitting: bool = False,
) -> Task:
    """A built-in task, or the one in a file. A Python file is run, so only the user may name it.

    `keep_fitting` leaves out a file's problems that are too long for the model, in place of refusing it.
    """
    if named in TASKS:
        return TASKS[named]
    if not Path(named).is_file():
        raise UserError(
            f"there is no task and no file {named}; give --task the path of a .py, .jsonl or .csv file, "
            f"or one of {', '.join(TASKS)}"
        )
    from reasoning.tasks.user_task import UserTask

    return UserTask.from_file(Path(named), workdir, variant, run, keep_fitting)


def stored_task(name: str, kept: Mapping[str, Any], workdir: Workdir) -> Task:
    """A run's task, from what `Task.keep` put in its checkpoint. No code is run."""
    if not kept:
        return TASKS[name]
    from reasoning.tasks.user_task import UserTask

    return UserTask.from_checkpoint(kept, workdir)


def question_for(vocabulary: Sequence[str], typed: str) -> Problem:
    """For a served model of ours, whose task only its vocabulary can tell."""
    task = next((task for task in TASKS.values() if task.vocabulary == tuple(vocabulary)), None)
    plainly_asked = task and task.ways[0].question(task.example) == question(task.example)
    return task.parse(typed) if task and plainly_asked else TextProblem(typed)


def usual_run_name(named: str, variant: str | None) -> str:
    """What a run is called unless the user says. A task's file is not opened."""
    if task := TASKS.get(named):
        return task.run_name(variant or task.ways[0].name)
    name = name_for_file(Path(named))
    return name if variant in (None, "scratchpad") else f"{name}-{variant}"


def preparation(named: str, workdir: Workdir) -> list[list[str]] | None:
    """`Task.preparation`, without opening a task's file."""
    return TASKS[named].preparation(workdir) if named in TASKS else None


def shows_steps(named: str, variant: str) -> bool:
    """Likewise. A variant of a file's own is taken to have steps."""
    known = TASKS[named].variants if named in TASKS else VARIANTS
    return variant not in known or known[variant].shows_steps
