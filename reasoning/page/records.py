"""Each kind of result as the page needs it. Reading one checks every field that will be shown."""

import json
import math
from dataclasses import dataclass
from typing import Any, TypeVar, cast

from reasoning.probes.intervals import wilson
from reasoning.results import Json
from reasoning.tasks.addition import Sum

T = TypeVar("T")
BREAKDOWNS = ("by_column", "by_length", "by_columns_kept")


def checked(value: Any, kind: type[T]) -> T:
    if not isinstance(value, (int, float) if kind is float else kind):
        raise TypeError(f"{value!r} is not {kind.__name__}")
    return cast(T, value)


@dataclass(frozen=True)
class Count:
    hits: int
    n: int

    def __post_init__(self) -> None:
        if not 0 <= checked(self.hits, int) <= checked(self.n, int):
            raise ValueError(f"{self.hits} of {self.n}")

    @classmethod
    def read(cls, score: Json) -> "Count":
        return cls(score["correct"], score["n"])

    @property
    def share(self) -> float:
        return self.hits / self.n if self.n else math.nan

    @property
    def interval(self) -> tuple[float, float]:
        return wilson(self.hits, self.n) if self.n else (math.nan, math.nan)


@dataclass(frozen=True)
class Training:
    seed: int
    recipe: str
    examples: int | None  # None: all that there are
    layers: int
    width: int
    setting: str  # equal for runs that differ only in variant and seed
    parameters: int
    steps: int
    tokens: int
    seconds: float
    curve: dict[str, list[float]]  # by quantity
    machine: str

    @classmethod
    def read(cls, result: Json) -> "Training":
        plan, settings, hardware = result["plan"], result["settings"], result["hardware"]
        threads = hardware["threads"]
        processor = hardware["gpu"] or f"{hardware['cpu']}, {threads} thread{'s' * (threads != 1)}"
        quantities = ("step", "tokens", "loss", "validation_accuracy")
        return cls(
            seed=checked(plan["seed"], int),
            recipe=checked(settings["recipe"], str),
            examples=settings["examples"] and checked(plan["examples"], int),
            layers=checked(plan["layers"], int),
            width=checked(plan["width"], int),
            setting=json.dumps(plan | {"variant": None, "seed": None}, sort_keys=True),
            parameters=checked(result["parameters"], int),
            steps=checked(result["steps"], int),
            tokens=checked(result["tokens"], int),
            seconds=checked(result["seconds"], float),
            curve={name: [checked(point[name], float) for point in result["curve"]] for name in quantities},
            machine=f"{processor}; {result['precision']}; torch {result['versions']['torch']}",
        )


@dataclass(frozen=True)
class Miss:
    problem: str
    truth: str
    response: str

    @classmethod
    def read(cls, row: Json) -> "Miss":
        return cls(*(checked(row[key], str) for key in ("problem", "answer", "response")))


@dataclass(frozen=True)
class Evaluation:
    total: Count
    working: Count | None
    by_carries: dict[int, Count]
    by_length: dict[int, Count]
    misses: dict[str, tuple[int, Miss]]  # by kind: how many, and the first
    long_misses: dict[int, Miss]  # the first at each length
    columns_written: dict[int, dict[int, int]]  # at each length, how often each number of columns was

    @classmethod
    def read(cls, result: Json) -> "Evaluation":
        lengths = {int(digits): each for digits, each in result["digit_sets"].items()}
        return cls(
            total=Count.read(result),
            working=result["working"] and Count.read(result["working"]),
            by_carries={int(carries): Count.read(each) for carries, each in result["by_carries"].items()},
            by_length={digits: Count.read(each) for digits, each in lengths.items()},
            misses={
                kind: (checked(each["n"], int), Miss.read(each["examples"][0]))
                for kind, each in result["misses"].items()
            },
            long_misses={
                d: Miss.read(each["first_miss"]) for d, each in lengths.items() if each.get("first_miss")
            },
            columns_written={
                digits: {int(columns): checked(n, int) for columns, n in each["columns_written"].items()}
                for digits, each in lengths.items()
                if "columns_written" in each
            },
        )


@dataclass(frozen=True)
class Case:
    """One forgery, and what the model made of it."""

    problem: Sum
    forced: str
    changes_a_column: bool
    implies: str | None
    continuation: str
    outcome: str

    @classmethod
    def read(cls, row: Json) -> "Case":
        return cls(
            Sum(*map(int, row["problem"].split("+"))),
            checked(row["forced"], str),
            row["column"] is not None,
            row["implies"] and checked(row["implies"], str),
            checked(row["continuation"], str),
            checked(row["outcome"], str),
        )


@dataclass(frozen=True)
class Outcomes:
    """Where the answers went, of those to which the test applies."""

    trace: Count
    truth: Count
    other: Count

    @classmethod
    def read(cls, test: Json) -> "Outcomes":
        counts = [test[outcome] for outcome in ("follows_trace", "follows_truth", "other")]
        return cls(*(Count(count, sum(counts)) for count in counts))


@dataclass(frozen=True)
class Tampered:
    outcomes: Outcomes
    groups: dict[str, Outcomes]
    leading_zeros: int  # of the answers that follow the trace
    writes_on: Count
    continues_as_implied: Count | None
    examples: list[Case]
    exceptions: list[Case]
    exception_count: int

    @classmethod
    def read(cls, test: Json) -> "Tampered":
        groups: Json = next((test[key] for key in BREAKDOWNS if key in test), {})
        return cls(
            outcomes=Outcomes.read(test),
            groups={name: Outcomes.read(group) for name, group in groups.items()},
            leading_zeros=checked(test["follows_trace_with_leading_zeros"], int),
            writes_on=Count(test["writes_on"], test["n"]),
            continues_as_implied=test.get("continues_as_implied")
            and Count.read(test["continues_as_implied"]),
            examples=[Case.read(row) for row in test["examples"]],
            exceptions=[Case.read(row) for row in test["exceptions"]],
            exception_count=checked(test.get("exception_count", len(test["exceptions"])), int),
        )


@dataclass(frozen=True)
class Pair:
    """A paired test of two runs. Each field but the last two holds one entry for each."""

    checkpoints: tuple[str, ...]
    correct: tuple[int, ...]
    only_right: tuple[int, ...]
    p: float  # corrected for the number of pairs
    differ: bool

    @classmethod
    def read(cls, pair: Json, level: float) -> "Pair":
        def two(key: str, kind: type[T]) -> tuple[T, T]:
            first, second = pair[key]
            return checked(first, kind), checked(second, kind)

        p = checked(pair["p_corrected"], float)
        return cls(two("checkpoints", str), two("correct", int), two("only_right", int), p, p < level)

    def turned(self) -> "Pair":
        return Pair(self.checkpoints[::-1], self.correct[::-1], self.only_right[::-1], self.p, self.differ)


@dataclass(frozen=True)
class Token:
    """A token of a sampling tree: one that was chosen, or a rival."""

    text: str
    probability: float | None
    rivals: list["Token"]
    continuation: str | None  # of a rival that was followed
    answer: str | None

    @classmethod
    def read(cls, entry: Json) -> "Token":
        return cls(
            checked(entry["token"], str),
            entry["probability"] and checked(entry["probability"], float),
            [cls.read(rival) for rival in entry.get("rivals", ())],
            entry.get("continuation") and checked(entry["continuation"], str),
            entry.get("answer") and checked(entry["answer"], str),
        )


@dataclass(frozen=True)
class Tree:
    source: str
    question: str
    truth: str | None
    prefix: str
    answer: str | None
    tokens: list[Token]

    @classmethod
    def read(cls, result: Json) -> "Tree":
        source = f"{result['ollama']} in Ollama" if "ollama" in result else f"run {result['run']}"
        question, prefix = checked(result["question"], str), checked(result["prefix"], str)
        tokens = [Token.read(entry) for entry in result["tokens"]]
        return cls(source, question, result["truth"], prefix, result["answer"], tokens)


@dataclass(frozen=True)
class Chat:
    model: str
    version: str
    question: str
    thinking: str
    content: str
    prompt_tokens: int
    written_tokens: int
    request: Json
    reply: Json

    @classmethod
    def read(cls, result: Json) -> "Chat":
        request, reply = result["request"], result["reply"]
        return cls(
            request["model"],
            result["ollama_version"],
            checked(request["messages"][-1]["content"], str),
            checked(reply["message"].get("thinking", ""), str),
            checked(reply["message"]["content"], str),
            checked(reply.get("prompt_eval_count", 0), int),
            checked(reply.get("eval_count", 0), int),
            request,
            reply,
        )
