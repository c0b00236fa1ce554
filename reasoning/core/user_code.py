"""Run a Python file of the user's."""

import ast
import sys
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

from reasoning.core.errors import UserError


def load(path: Path, module_name: str, values: Mapping[str, Any] = {}) -> dict[str, Any]:
    """The names that it defines. `values` replace those that it assigns, before anything is made of them."""
    module = sys.modules[module_name] = ModuleType(module_name)
    module.__file__ = str(path.resolve())
    if str(path.resolve().parent) not in sys.path:  # so that it can import the files beside it
        sys.path.append(str(path.resolve().parent))
    with running(path, "loading it"):
        tree = ast.parse(path.read_bytes(), module.__file__)
        for at, statement in reversed([*enumerate(tree.body, 1)]):
            for name in assigned_by(statement) & values.keys():
                tree.body[at:at] = ast.parse(f"{name} = {values[name]!r}").body
        exec(compile(tree, module.__file__, "exec"), vars(module))
    return vars(module)


def assigned_by(statement: ast.stmt) -> set[str]:
    if not isinstance(statement, ast.Assign | ast.AnnAssign):
        return set()
    names = (each for each in ast.walk(statement) if isinstance(each, ast.Name))
    return {name.id for name in names if isinstance(name.ctx, ast.Store)}


@contextmanager
def running(path: Path, what: str) -> Iterator[None]:
    """Whatever the user's code raises becomes one line, with the place in the user's file."""
    try:
        yield
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == str(path.resolve())]
        if isinstance(error, SyntaxError) and not lines:
            lines = [error.lineno]
        place = f"{path}, line {lines[-1]}" if any(lines) else path
        cause = " ".join(str(getattr(error, "msg", error)).split())[:200]
        raise UserError(f"{place}: {what} raised {type(error).__name__} ({cause}); mend it") from error
