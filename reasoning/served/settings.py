"""The settings that the stages for any model share: which model, how it writes, and what it is asked."""

import argparse
import math
import re
from dataclasses import asdict, dataclass
from typing import ClassVar

from reasoning.core.flags import BadFlag, CommonSettings, at_most, count, flag, plain_name, whole
from reasoning.core.results import Json
from reasoning.grading.grader import Match
from reasoning.served.back_ends import SERVERS, BackEnd
from reasoning.served.client import MOST_CONNECTIONS
from reasoning.served.marks import MARKS
from reasoning.served.server import json_object
from reasoning.tasks.question_file import READINGS

BUDGET = 8192
MOST_TOKENS = 10_000_000  # in a budget, an answer or a context
_WEEK = 7 * 24 * 3600  # seconds

tokens = at_most(MOST_TOKENS)


def temperature(text: str) -> float:
    if not (math.isfinite(value := float(text)) and value >= 0):
        raise argparse.ArgumentTypeError(f"{text} is not a temperature; give 0 or more")
    return value


def share_of_tokens(text: str) -> float:
    if not 0 < (value := float(text)) <= 1:
        raise argparse.ArgumentTypeError(f"{text} is not a share; give more than 0, and at most 1")
    return value


def _pattern(text: str) -> str:
    try:
        ends_anywhere = re.compile(text, re.MULTILINE).fullmatch("")
    except re.error as error:
        raise argparse.ArgumentTypeError(f"{text!r} is not a regular expression ({error})") from None
    if ends_anywhere:
        raise argparse.ArgumentTypeError(f"{text!r} matches an empty text; for a sign such as |, write '\\|'")
    return text


@dataclass(frozen=True, kw_only=True)
class ModelSettings(CommonSettings):
    """Which model is asked, and how its prompt and its reply are laid out."""

    usual_run: ClassVar[str] = "scratchpad"

    run: str | None = flag(None, plain_name, "NAME")
    """The checkpoint to ask. If no model is named, it is the run scratchpad."""
    ollama: str | None = flag(None, metavar="MODEL")
    """Ask this model, in the Ollama at OLLAMA_HOST."""
    llama_server: str | None = flag(None, metavar="URL")
    """Ask llama.cpp's server at this address."""
    openai: str | None = flag(None, metavar="URL")
    """Ask for OpenAI-style completions at this address, as vLLM serves them."""
    hf: str | None = flag(None, metavar="MODEL")
    """Load this Hugging Face model, by its name or its folder, and run it with transformers."""
    model: str | None = flag(None, metavar="NAME")
    """The model to ask, if the server of --openai or --llama-server has several."""
    key_env: str | None = flag(None, metavar="VARIABLE")
    """The variable that holds the API key. By default it is OPENAI_API_KEY or LLAMA_API_KEY."""
    context: int | None = flag(None, tokens, "TOKENS")
    """The longest text that the model can hold. By default it is what the server says."""
    parallel: int | None = flag(None, at_most(MOST_CONNECTIONS), "N")
    """How many requests are sent at once. By default it is 8, with --hf 16, and for a checkpoint 50."""
    timeout: int = flag(3600, at_most(_WEEK), "SECONDS")
    """The longest wait for one reply."""
    retries: int = flag(5, at_most(100, whole), "N")
    """How often a failed request is sent again."""
    device: str = flag("auto", metavar="DEVICE")
    """Where a checkpoint or --hf runs: cpu, cuda, cuda:N or mps. By default, it is the best there is."""
    precision: str = flag("auto", choices=("auto", "float32", "bfloat16"))
    """The precision of its arithmetic. By default, a checkpoint takes the faster one, and the model of --hf
    takes float32 on a CPU, and otherwise that of its files."""
    edited_model: bool = flag(False)
    """Load the checkpoint although another model.py made it. The result then gets another file name."""

    marks: str = flag("think", choices=tuple(MARKS))
    """The tags that open and close the thinking. With `think`, they are read from the chat template."""
    think_start: str | None = flag(None, metavar="TEXT")
    """Use this in place of the opening mark."""
    think_end: str | None = flag(None, metavar="TEXT")
    """Use this in place of the closing mark."""
    open_thinking: bool = flag(False)
    """Write the opening mark for a model that does not."""
    system: str | None = flag(None, metavar="TEXT")
    """The system prompt. By default it is the chat template's own."""
    template_kwargs: Json | None = flag(None, json_object, "JSON")
    """Arguments for the chat template, such as {"enable_thinking": true}."""
    instruction: str | None = flag(None, metavar="TEXT")
    """The text that follows each question. By default it asks for the answer in a box."""
    answer_prefix: str | None = flag(None, metavar="TEXT")
    """The text that begins each answer, in place of nothing or, for our models, of <a>."""
    answer_tokens: int = flag(2048, tokens, "N")
    """The most tokens in an answer."""
    temperature: float = flag(0.0, temperature, "X")
    """The temperature of sampling. At 0, which is the default, the likeliest token is taken."""
    top_p: float = flag(1.0, share_of_tokens, "P")
    """Sample only from the likeliest tokens that make up this share."""
    match: Match = flag("meaning", choices=("meaning", "exact"))
    """Whether an answer is right if it means the same as the reference, or only if it is the same string."""

    def __post_init__(self) -> None:
        models = [
            each
            for each in (self.run, self.ollama, self.llama_server, self.openai, self.hf)
            if each is not None
        ]
        if len(models) > 1:
            raise BadFlag("name only one model, with --run, --ollama, --llama-server, --openai or --hf")
        if "" in (*models, self.think_start, self.think_end):
            raise BadFlag("a mark, a model or an address cannot be empty")
        if self.model and not (self.openai or self.llama_server):
            raise BadFlag("--model goes with --openai or --llama-server")
        if self.back_end and self.edited_model:
            raise BadFlag("--edited-model goes with --run, since a server does not use model.py")
        if not self.back_end and (self.system is not None or self.top_p < 1 or self.template_kwargs):
            raise BadFlag("--system, --top-p and --template-kwargs are for a served model, not a checkpoint")
        if not models:
            object.__setattr__(self, "run", self.usual_run)

    @property
    def back_end(self) -> tuple[BackEnd, str] | None:
        """With the value of its flag. None if the model is a checkpoint."""
        given = ((each, getattr(self, each.name.replace("-", "_"))) for each in SERVERS)
        return next(((each, target) for each, target in given if target is not None), None)


@dataclass(frozen=True, kw_only=True)
class ProblemSettings(CommonSettings):
    """Which problems are asked, and what the result is called."""

    # These say where and how fast the work is done. Every other setting is a part of the question.
    incidental: ClassVar[tuple[str, ...]] = (
        *("workdir", "out", "name", "check", "device", "precision", "edited_model"),
        *("llama_server", "openai", "hf", "model", "key_env", "parallel", "timeout", "retries"),
    )

    needs_references: ClassVar[bool] = True  # or else a file may hold only questions

    problems: str | None = flag(None, metavar="PROBLEMS")
    """They are sums, word-problems, test (the run's own test set), math500, aime24, aime24nofigures, gpqa, or
    a file in JSON, JSON Lines, CSV or Parquet. By default they are sums, and for a run of any other task, 200
    of its test set."""
    limit: int | None = flag(None, count, "N")
    """Ask only the first N problems. By default a file is asked whole, and 200 problems are drawn."""
    pick: list[int] | None = flag(None, count, "N", nargs="+")
    """Of those, ask only the problems with these numbers."""
    digits: int = flag(3, at_most(18), "N")
    """How many digits each number of the sums has."""
    question_column: str | None = flag(None, metavar="NAME")
    """The column that holds the whole question. By default it is found by its name."""
    question_template: str | None = flag(None, metavar="TEXT")
    """Make the question from several columns, as in "{body} {question}"."""
    answer_column: str | None = flag(None, metavar="NAME")
    """The column that holds the right answer. By default it is found by its name."""
    options: str | None = flag(None, choices=(*READINGS, "none"))
    """How a file of multiple choice gives the right option. With `none`, the options are left out."""
    header: list[str] | None = flag(None, metavar="NAME", nargs="+")
    """The columns of a file that does not name them."""
    name: str | None = flag(None, plain_name, "NAME")
    """The name in the result's files. By default it is made of the problems' and the model's."""

    def __post_init__(self) -> None:
        if self.question_column and self.question_template:
            raise BadFlag("give either --question-column or --question-template, and not both")

    @property
    def asked(self) -> Json:
        """The settings that make the question. A result is replaced only by one for which they are equal."""
        return {name: value for name, value in asdict(self).items() if name not in self.incidental}


@dataclass(frozen=True, kw_only=True)
class ServedSettings(ProblemSettings, ModelSettings):
    """Of a stage that puts problems to a model."""

    samples: int = flag(1, at_most(1000), "N")
    """How many replies each problem gets."""
    check: bool = flag(False)
    """Only ask one question, show each text that is sent, and say what looks wrong."""

    def __post_init__(self) -> None:
        ModelSettings.__post_init__(self)
        ProblemSettings.__post_init__(self)
        if self.samples > 1 and not self.temperature:
            raise BadFlag("--samples needs a --temperature above 0, or every sample is the same")


@dataclass(frozen=True, kw_only=True)
class SessionSettings(ServedSettings):
    """Of an instrument that starts from what the model thinks when it is left alone."""

    budget: int = flag(BUDGET, tokens, "TOKENS")
    """The most thinking in a reply."""
    step_end: str | None = flag(None, _pattern, "REGEX")
    """What ends a step. By default it is the end of a sentence or a line, and for our models | or ;."""
