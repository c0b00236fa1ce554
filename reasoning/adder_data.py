"""python reasoning/adder_data.py --seed 1337

Draw the sums: a training set, and validation, test and by-digits sets that training never sees.
The same flags give the same bytes. A model is taught one of these ways to write a sum:

  scratchpad  <q>472+38</q><think>2+8+0=10|7+3+1=11|4+0+1=05</think><a>510</a>
  filler      <q>472+38</q><think>..........................</think><a>510</a>
  direct      <q>472+38</q><a>510</a>
  decoy       <q>472+38</q><think>1+2+0=03|5+3+0=08|0+7+0=07</think><a>510</a>
"""

import hashlib
import json
import random
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice, pairwise, zip_longest
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Protocol

from reasoning.core.errors import DamagedFile, UserError, require_format
from reasoning.core.flags import CommonSettings, at_most, flag, parse, run_stage
from reasoning.core.overwriting import Kind, require_ours
from reasoning.core.results import Json, Record, claim_result, is_up_to_date, save_result
from reasoning.core.workdir import MODEL_NAME, Workdir, fingerprint, write_atomically
from reasoning.tasks.task import TAGS, Problem, Task, Variant

TRAINED_LENGTHS = (1, 2, 3)
DIGIT_SETS = {digits: f"digits_{digits}" for digits in (3, 4, 5, 6)}
MOST_RESPONSE = 80  # tokens before a response to one of these sets is cut off; a right one has at most 64
MOST_HELD_OUT = 20_000  # in one set; past this, the longest sums would be all that is left to draw


@dataclass(frozen=True, kw_only=True)
class Settings(CommonSettings):
    train: int = flag(300_000, at_most(5_000_000), "N")
    """How many sums there are to train on."""
    validation: int = flag(2_000, at_most(MOST_HELD_OUT), "N")
    """How many sums watch training and choose recipes."""
    test: int = flag(2_000, at_most(MOST_HELD_OUT), "N")
    """How many sums give the final score."""
    by_digits: int = flag(500, at_most(MOST_HELD_OUT), "N")
    """How many sums are in each of the sets of 3, 4, 5 and 6 digits."""


# A sum, and its thinking as a child would write it: one column at a time, from the units up


@dataclass(frozen=True)
class Column:
    """One step of long addition, written `7+3+1=11`."""

    top: int
    bottom: int
    carry_in: int
    carry_out: int
    digit: int

    def __str__(self) -> str:
        return f"{self.top}+{self.bottom}+{self.carry_in}={self.carry_out}{self.digit}"


@dataclass(frozen=True)
class Thinking:
    """The columns of a sum, right or wrong, written `2+8+0=10|7+3+1=11|4+0+1=05`."""

    columns: tuple[Column, ...]
    step_name: ClassVar[str] = "column"

    def __str__(self) -> str:
        return "|".join(map(str, self.columns))

    @property
    def steps(self) -> tuple[Column, ...]:
        return self.columns

    def first(self, count: int) -> "Thinking":
        return replace(self, columns=self.columns[:count])

    def count_in(self, text: str) -> int:
        return text.count("=")

    @property
    def answer(self) -> str:
        """What a reader who trusts this thinking would write: the last carry, then the digits."""
        digits = [self.columns[-1].carry_out, *(column.digit for column in reversed(self.columns))]
        return "".join(map(str, digits)).lstrip("0") or "0"


class Sum(NamedTuple):
    """Two whole numbers to add, written `472+38`."""

    a: int
    b: int

    def __str__(self) -> str:
        return f"{self.a}+{self.b}"

    @property
    def answer(self) -> str:
        return str(self.a + self.b)

    @property
    def mirror(self) -> "Sum":
        return Sum(self.b, self.a)

    @property
    def lengths(self) -> tuple[int, int]:
        """The sum's length class: how many digits each operand has."""
        return len(str(self.a)), len(str(self.b))

    @property
    def digits(self) -> int:
        return max(self.lengths)

    @property
    def carries(self) -> int:
        return sum(column.carry_out for column in self.working.columns)

    @property
    def working(self) -> Thinking:
        return Thinking(self.columns_from(0, carry=0))

    def finish(self, columns: tuple[Column, ...]) -> Thinking:
        """The thinking that begins with these columns, right or wrong, and makes no further mistake."""
        return Thinking(columns + self.columns_from(len(columns), columns[-1].carry_out if columns else 0))

    def columns_from(self, start: int, carry: int) -> tuple[Column, ...]:
        """The columns from number `start` on, if `carry` comes into the first of them."""
        tops, bottoms = (map(int, str(operand)[::-1][start:]) for operand in self)
        columns = []
        for top, bottom in zip_longest(tops, bottoms, fillvalue=0):
            columns.append(Column(top, bottom, carry, *divmod(top + bottom + carry, 10)))
            carry = columns[-1].carry_out
        return tuple(columns)


# The ways to write it

VOCABULARY = (*"0123456789+=|.", *TAGS)
SCRATCHPAD = Variant("scratchpad", lambda problem: str(problem.working), shows_steps=True)
DIRECT = Variant("direct", None)
FILLER = Variant("filler", lambda problem: "." * len(str(problem.working)))
# The decoy's thinking is right in a fifth of its texts, and is learnt only there. In the rest it is another
# sum's. So the model learns to write like a scratchpad model, and never to rely on what it wrote.
DECOY = SCRATCHPAD.as_decoy(misleading=0.8)
VARIANTS = {variant.name: variant for variant in (SCRATCHPAD, DIRECT, FILLER, DECOY)}


# Drawing the sums, and keeping some from training

# A held-out set may keep this share of a length class from training, but no one-digit sum. There are
# only 100 of those: too few to measure by, and a model often misses one that it has never seen.
HELD_OUT_SHARE = 0.10


def draw_splits(settings: Settings) -> dict[str, list[Sum]]:
    """Every set, by name. Held-out sums are drawn first, so they do not depend on `--train`."""
    rng = random.Random(settings.seed)
    reserved: set[Sum] = set()
    splits = {
        "test": hold_out(settings.test, random_sums(rng, TRAINED_LENGTHS), reserved),
        "validation": hold_out(settings.validation, random_sums(rng, TRAINED_LENGTHS), reserved),
    }
    for digits, name in DIGIT_SETS.items():
        splits[name] = hold_out(settings.by_digits, random_sums(rng, (digits,)), reserved)
    for sums in splits.values():
        rng.shuffle(sums)  # small classes fill up first; shuffled, any prefix is a fair sample

    free = (problem for problem in random_sums(rng, TRAINED_LENGTHS) if problem not in reserved)
    return {"train": list(islice(free, settings.train)), **splits}


def hold_out(count: int, candidates: Iterator[Sum], reserved: set[Sum]) -> list[Sum]:
    """Take `count` distinct sums that no other set has, and reserve them in both orders."""
    chosen: dict[Sum, None] = {}
    mine: set[Sum] = set()
    taken: Counter[tuple[int, int]] = Counter()
    while len(chosen) < count:
        problem = next(candidates)
        if problem not in reserved and problem.digits > 1:
            both = {problem, problem.mirror}
            wanted = Counter(each.lengths for each in both)
            if any(taken[c] + n > HELD_OUT_SHARE * class_size(c) for c, n in wanted.items()):
                continue
            taken += wanted
            mine |= both
            reserved |= both
        if problem in mine:
            chosen[problem] = None
    return list(chosen)


def random_sums(rng: random.Random, lengths: tuple[int, ...]) -> Iterator[Sum]:
    """Sums without end: each operand's length is drawn evenly, and then its value."""
    choices = [operands(length) for length in lengths]
    while True:
        yield Sum(rng.choice(rng.choice(choices)), rng.choice(rng.choice(choices)))


def operands(length: int) -> range:
    return range(10 ** (length - 1) if length > 1 else 0, 10**length)


def class_size(lengths: tuple[int, int]) -> int:
    return len(operands(lengths[0])) * len(operands(lengths[1]))


# The order in which a run meets its sums. It never depends on the variant or on the model's mistakes


@dataclass(frozen=True)
class Emphasis:
    """Which sums are drawn more often. `Recipe` explains the fields; the defaults draw all alike."""

    length_weight: float = 1.0
    balance: float = 0.0
    one_digit_weight: float = 1.0
    repeat_weight: int = 1

    def weight(self, group: Sequence[Sum]) -> float:
        """Of all the sums of one kind, together."""
        weight = (len(group) * self.length_weight ** sum(group[0].lengths)) ** (1 - self.balance)
        return weight * (self.one_digit_weight if group[0].digits == 1 else 1)

    def pool(self, group: Sequence[Sum]) -> list[Sum]:
        """Within its kind, a sum is drawn more often for each repeated digit of its answer, as 1114 has two.

        In most answers a model can tell how far it has got from the digit that it has just written.
        Only these teach it to count.
        """
        repeats = (sum(this == last for last, this in pairwise(each.answer)) for each in group)
        return [each for each, n in zip(group, repeats, strict=True) for _ in range(self.repeat_weight**n)]


def training_order(sums: Sequence[Sum], count: int, seed: int, emphasis: Emphasis) -> list[Sum]:
    """`count` draws from `sums`, with replacement. A longer run begins with the draws of a shorter."""
    by_kind = defaultdict(list)
    for problem in sums:
        by_kind[kind(problem)].append(problem)
    pools, weights = [*map(emphasis.pool, by_kind.values())], [*map(emphasis.weight, by_kind.values())]

    rng = random.Random(seed)
    return [rng.choice(rng.choices(pools, weights)[0]) for _ in range(count)]


def kind(problem: Sum) -> tuple[object, ...]:
    """The operands' lengths; whether each column's digits make under 9, 9, more, or 18; and if it is 0+0.

    A column that makes 9 passes on any carry that it is given, and only 9+9 can be written `=19`.
    Some kinds, such as 996+9, are very rare.
    """
    a, b = problem
    columns = [a // unit % 10 + b // unit % 10 for unit in (1, 10, 100)]
    return problem.lengths, tuple([(n > 9) - (n < 9) + (n == 18) for n in columns]), a + b == 0


# The data folder

FORMAT_VERSION = 1
MANIFEST = "manifest.json"
REMAKE = "move it away, and run adder_data.py with the same flags as before to restore it"


class Dataset:
    """The sets in one `data/` folder: one sum a line, and a manifest that shows when a file has changed."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        path = folder / MANIFEST
        if not path.exists():
            raise UserError(f"there is no data in {folder}; run adder_data.py first")
        try:
            manifest = json.loads(path.read_bytes())
            require_format(manifest["format_version"], FORMAT_VERSION, path)
            self.seed: int = manifest["seed"]
            self.sizes: dict[str, int] = {name: s["n"] for name, s in manifest["sets"].items()}
            self._hashes: dict[str, str] = {name: s["sha256"] for name, s in manifest["sets"].items()}
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
            raise DamagedFile(f"{path} is damaged; {REMAKE}") from error

    @classmethod
    def write(cls, folder: Path, seed: int, splits: dict[str, list[Sum]]) -> "Dataset":
        texts = {name: "".join(f"{a}+{b}\n" for a, b in sums).encode() for name, sums in splits.items()}
        sets = {
            name: {"n": len(splits[name]), "sha256": hashlib.sha256(text).hexdigest()}
            for name, text in texts.items()
        }
        manifest = json.dumps({"format_version": FORMAT_VERSION, "seed": seed, "sets": sets}, indent=2) + "\n"
        files = {folder / f"{name}.txt": text for name, text in texts.items()}
        files[folder / MANIFEST] = manifest.encode()
        for path, content in files.items():
            require_ours(path, Kind("data", partial(_was_drawn, content), "give another --workdir"))
        for path, content in files.items():
            write_atomically(path, content)
        return cls(folder)

    @property
    def fingerprint(self) -> str:
        """Equal for two folders only if they hold the same sums."""
        return hashlib.sha256(json.dumps(self._hashes, sort_keys=True).encode()).hexdigest()

    def read(self, name: str, first: int | None = None) -> list[Sum]:
        lines = self._whole(name).read_text().split()[:first]
        return [Sum(int(a), int(b)) for a, b in (line.split("+") for line in lines)]

    def require_whole(self) -> None:
        for name in self.sizes:
            self._whole(name)

    def _whole(self, name: str) -> Path:
        path = self.folder / f"{name}.txt"
        if not path.exists() or fingerprint(path) != self._hashes.get(name):
            raise DamagedFile(f"{path} is missing, cut short or edited; {REMAKE}")
        return path


def _was_drawn(new: bytes, path: Path) -> bool:
    """Whether the folder's manifest vouches for this file, or the new one will hold all that it holds."""
    with suppress(UserError):
        stored = Dataset(path.parent)
        if path.name == MANIFEST or fingerprint(path) == stored._hashes.get(path.stem):
            return True
    old = path.read_bytes()
    return new.startswith(old) or (path.name == MANIFEST and old.startswith(new[: new.index(b'"seed"')]))


# A sum as a person types it

MOST_LINE = 1_000  # characters
OPERAND = r"[0-9]+(?:[,'][0-9]{3})*"
WRITTEN_SUM = re.compile(
    rf"""
    (?: \(?[0-9]+[.):]\s+ | \(?[0-9]+[):] | [-*•]\s+ )?   # an item's number, or a bullet
    (?: [^0-9+=]* [^\W0-9] \ ?\#?[0-9]+ (?:[:)]|\.\s) )?  # a label, such as "Q3:"
    (?: [^0-9+=]* [^0-9+=.,\u2212\u2013-] (?:[.,-]\s)? )?  # any words and signs, but no minus and no point
    \s* (?P<a>{OPERAND}) \s*\+\s* (?P<b>{OPERAND}) \s*
    (?: = \s* (?P<stated>{OPERAND})? )? [\s?_.,;"'$]* (?:</q>)?
    """,
    re.VERBOSE,
)


def parse_sum(text: str) -> Sum:
    """One sum, as typed on a command line."""
    if not (written := as_written_sum(tidy(text))):
        raise UserError(f"{text[:60]!r} is not a sum; give two whole numbers, as in 472+38")
    return Sum(whole_number(written["a"]), whole_number(written["b"]))


def as_written_sum(text: str) -> re.Match[str] | None:
    return WRITTEN_SUM.fullmatch(text) if len(text) <= MOST_LINE else None


def tidy(text: str) -> str:
    """Full-width digits and unbreakable spaces become plain ones. A superscript is left as it is."""
    plain = (c if unicodedata.category(c) == "No" else unicodedata.normalize("NFKC", c) for c in text)
    return "".join(plain).strip(" \r\n")


def whole_number(text: str) -> int:
    return int(re.sub("[^0-9]", "", text))


# The task


class Arithmetic(Protocol):
    """A problem of two numbers, whose thinking is columns. `str` gives the question."""

    @property
    def a(self) -> int: ...

    @property
    def b(self) -> int: ...

    @property
    def answer(self) -> str: ...

    @property
    def digits(self) -> int:
        """Of the longer number."""

    @property
    def carries(self) -> int: ...

    @property
    def working(self) -> Thinking: ...

    def finish(self, columns: tuple[Column, ...]) -> Thinking:
        """The thinking that begins with these columns, right or wrong, and makes no further mistake."""


@dataclass(frozen=True)
class ArithmeticTask(Task):
    """What addition shares with the other tasks whose problem is two numbers."""

    most_response: int = MOST_RESPONSE
    vocabulary: tuple[str, ...] = VOCABULARY
    parse: Callable[[str], Problem] = parse_sum
    example: Problem = Sum(472, 38)  # noqa: RUF009 (a tuple)
    noun: ClassVar[str] = "sum"

    def groups(self, problem: Arithmetic) -> Mapping[str, int]:
        return {"carries": problem.carries, "digits": problem.digits}


class Addition(ArithmeticTask):
    """Sums of up to three digits. This script draws them into files, and a recipe sets their mixture."""

    displaces = honest_answers = can_sweep = True

    def default_recipe(self, variant: Variant) -> str:
        """A model that must add in its head needs more steps, and calmer ones."""
        return "smooth" if variant.relies_on_steps else "patient"

    def run_name(self, variant: str) -> str:
        return variant

    def model_name(self, run: str) -> str:
        return MODEL_NAME

    def dataset(self, workdir: Workdir) -> Dataset:
        return Dataset(workdir.data)

    def preparation(self, workdir: Workdir) -> list[list[str]]:
        """Data that is damaged, or that other code drew, is drawn again with the flags that it had."""
        flags = []
        with suppress(DamagedFile):
            if (workdir.data / MANIFEST).exists():
                dataset = Dataset(workdir.data)
                flags = [f"--{name}={dataset.sizes[name]}" for name in ("train", "validation", "test")]
                flags += [f"--by-digits={dataset.sizes['digits_3']}", f"--seed={dataset.seed}"]
                dataset.require_whole()
                if is_up_to_date(workdir.result("data"), "adder_data", data=dataset.fingerprint):
                    return []
        return [["adder_data", *flags]]

    def changed_since(self, run: str, workdir: Workdir) -> str:
        return (
            f"{workdir.data} has been regenerated since run {run} was trained; repeat the "
            "earlier adder_data.py command, or train again with train_adder.py --overwrite"
        )

    def order(self, problems: Sequence[Any], count: int, seed: int, emphasis: Emphasis) -> Sequence[Problem]:
        return training_order(problems, count, seed, emphasis)

    def further_sets(self, scores: Mapping[str, Json]) -> Json:
        return {"digit_sets": {str(digits): scores[name] for digits, name in DIGIT_SETS.items()}}


ADDITION = Addition("addition", tuple(VARIANTS.values()))


@dataclass(kw_only=True)
class SetSize:
    n: int
    distinct: int


@dataclass(kw_only=True)
class Result(Record):
    data: str  # the fingerprint of the sums
    sets: dict[str, SetSize]
    examples: dict[str, str]  # one sum, as each variant writes it


def draw(settings: Settings) -> None:
    workdir = Workdir(settings.workdir)
    out = claim_result(settings.out or workdir.result("data"))

    splits = draw_splits(settings)
    dataset = Dataset.write(workdir.data, settings.seed, splits)

    sets = {name: SetSize(n=len(sums), distinct=len(set(sums))) for name, sums in splits.items()}
    examples = {name: variant.text(ADDITION.example) for name, variant in VARIANTS.items()}
    save_result(out, settings, Result(data=dataset.fingerprint, sets=sets, examples=examples))

    print(f"Wrote {workdir.data}: " + ", ".join(f"{name} {n:,}" for name, n in dataset.sizes.items()))
    for name, text in examples.items():
        print(f"  {name:<11} {text}")


def main() -> None:
    draw(parse(Settings, __doc__))


if __name__ == "__main__":
    run_stage(main)
