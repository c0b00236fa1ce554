"""A stage's command line: its flags come from one dataclass, and a user's mistake ends in one line.

@dataclass(frozen=True, kw_only=True)
class Settings(CommonSettings):
    steps: int = flag(60, count)
    '''How long to train.'''

settings = parse(Settings, __doc__)
"""

import argparse
import ast
import inspect
import io
import os
import re
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields
from itertools import pairwise
from pathlib import Path
from typing import Any, NoReturn, TypeVar

from reasoning.core.errors import UserError
from reasoning.core.source import code_fingerprint

DEFAULT_SEED = 1337
# As torch says it for CUDA, MPS, cuBLAS and the CPU.
_NO_MEMORY = re.compile(r"out of memory|CUBLAS_STATUS_ALLOC_FAILED|can't allocate memory|not enough memory")

T = TypeVar("T", bound="CommonSettings")


def flag(default: Any, kind: Callable[[str], object] = str, metavar: str | None = None, **more: Any) -> Any:
    """A field of a stage's settings, whose docstring is its help. `kind` reads the flag's value.

    A default of False makes a switch, and a list or tuple takes one value or more. `names` replaces the
    flag's usual name, `positional` leaves it none, and the rest is for argparse's `add_argument`.
    """
    if default is False:
        return field(default=False, metadata={"action": "store_true"} | more)
    nargs = "+" if isinstance(default, list | tuple) else None
    more = {"type": kind, "metavar": metavar, "nargs": nargs} | more
    if isinstance(default, list):
        return field(default_factory=default.copy, metadata=more)
    return field(default=default, metadata=more)


def whole(text: str, least: int = 0) -> int:
    if len(text) > 20:
        raise argparse.ArgumentTypeError(f"{text[:20]}... is too long; give at most 20 digits")
    if not text.isdecimal() or int(text) < least:
        raise argparse.ArgumentTypeError(f"{text} will not do; give a whole number of {least} or more")
    return int(text)


def count(text: str) -> int:
    return whole(text, least=1)


def at_most(most: int, kind: Callable[[str], int] = count) -> Callable[[str], int]:
    def number(text: str) -> int:
        if kind(text) > most:
            raise argparse.ArgumentTypeError(f"{text} is too many; give at most {most:,}")
        return int(text)

    return number


def between(least: float, most: float) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not least <= float(text) <= most:
            raise argparse.ArgumentTypeError(f"{text} is out of range; give from {least:g} to {most:g}")
        return float(text)

    return number


def layer_width(text: str) -> int:
    if count(text) % 48 or count(text) > 1536:  # six heads, each a multiple of 8 for the fast kernels
        raise argparse.ArgumentTypeError(f"{text} is not a width; give a multiple of 48, up to 1536")
    return int(text)


def random_seed(text: str) -> int:
    if not text.isdecimal() or len(text) > 20 or int(text) >= 2**32:
        raise argparse.ArgumentTypeError(f"{text} is not a seed; give a whole number from 0 to 4294967295")
    return int(text)


def plain_name(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,79}", text):
        raise argparse.ArgumentTypeError(
            f"{text!r} cannot name a file; use up to 80 letters, digits, '.', '-' and '_'"
        )
    return text


@dataclass(frozen=True, kw_only=True)
class CommonSettings:
    workdir: Path = flag(Path(), Path, "DIR")
    """The work folder, which holds data/, checkpoints/ and results/."""
    out: Path | None = flag(None, Path, "FILE")
    """Where the result goes, in place of its usual name in results/."""
    seed: int = flag(DEFAULT_SEED, random_seed, "SEED")
    """It fixes all random choices."""


class BadFlag(UserError):
    """Flags that cannot be read, or that do not go together. Settings raise it in `__post_init__`."""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise BadFlag(message)


def parse(settings: type[T], doc: str | None, arguments: Sequence[str] | None = None) -> T:
    """The settings that the command line asks for. `--help` opens with `doc`."""
    code_fingerprint(Path(inspect.getfile(settings)))  # now, since the script may be edited while it runs
    arguments, parser = sys.argv[1:] if arguments is None else arguments, _Parser(allow_abbrev=False)
    helps = _docstrings(settings) if {"-h", "--help"} & {*arguments} else {}
    for each in fields(settings):
        default = each.default_factory() if callable(each.default_factory) else each.default
        shown = " ".join(map(str, default)) if isinstance(default, list | tuple) else default
        text = helps.get(each.name, "") + (f" (default: {shown})" if default else "")
        more = {"default": default, "help": text.replace("%", "%%"), **each.metadata}
        names = more.pop("names", [f"--{each.name.replace('_', '-')}"])
        parser.add_argument(*([] if more.pop("positional", False) else names), dest=each.name, **more)
    if helps:
        print((doc or "").strip(), end="\n\n")
    return settings(**vars(parser.parse_args(arguments)))


def _docstrings(settings: type) -> dict[str, str]:
    """Of each field. Python keeps none, so they are read from the source."""
    found = {}
    for base in reversed(settings.__mro__[:-1]):
        [definition] = ast.parse(inspect.getsource(base)).body
        for pair in pairwise(ast.iter_child_nodes(definition)):
            match pair:
                case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                    found[name] = " ".join(text.split())
    return found


def run_stage(main: Callable[[], None]) -> None:
    """What the user can mend ends in one line, and a bug keeps its traceback."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # a task's letters may be beyond the terminal
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        main()
        sys.stdout.flush()
    except BadFlag as error:
        print(f"error: {error}; see --help", file=sys.stderr)
        sys.exit(2)
    except UserError as error:
        sys.exit(f"error: {' '.join(str(error).splitlines())}")
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
    except OSError as error:
        sys.exit(f"error: {error}; check the path, its permissions and the free space")
    except KeyboardInterrupt:
        print("stopped; the same command carries on", file=sys.stderr)
        sys.exit(130)
    except (MemoryError, RuntimeError) as error:
        if not (isinstance(error, MemoryError) or _NO_MEMORY.search(str(error))):
            raise
        sys.exit(
            "error: the device ran out of memory; close other programs that use it, or give a smaller "
            "--width, --layers or --parallel, or another --device"
        )
