"""From a stage's settings to a model that answers, whether it is a checkpoint or on a server."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from string import digits
from typing import TYPE_CHECKING, Self

from reasoning.core.errors import UserError, note
from reasoning.core.results import Json
from reasoning.core.workdir import Workdir
from reasoning.grading.grader import Grade, Grader, Match
from reasoning.served.back_ends import Connection
from reasoning.served.client import MOST_CONNECTIONS, HttpOptions
from reasoning.served.marks import MARKS, Marks, marks_shown_by, turn_marks, up_to_any
from reasoning.served.server import (
    Length,
    Server,
    are_single_tokens,
    has_token,
    length_after,
    require_spelling,
)
from reasoning.served.settings import ModelSettings
from reasoning.served.thinking import Setup, Thinker, Threads, digest
from reasoning.tasks.question_file import Question

if TYPE_CHECKING:
    from reasoning.core.runs import Run

PROMPT_ROOM = 2048  # tokens of context that Ollama is asked for, beyond the budget and the answer
INSTRUCTION = "\n\nPut your final answer within \\boxed{}."
QUESTION = "1+1"  # stands for any, where only the chat template round it matters


@dataclass
class ServedModel:
    """A model, how it is asked, and how it is graded. It holds threads, so use it in a `with`."""

    server: Server
    setup: Setup
    seed: int
    parallel: int = 50  # problems at once
    match: Match = "meaning"
    run: "Run | None" = None  # if it is a checkpoint

    def __post_init__(self) -> None:
        self.is_ours = self.server.is_ours  # one of this project's, wherever it is served
        self.is_local = self.server.identity["back_end"] == "checkpoint"
        self.grader = Grader(self.match, is_ours=self.is_ours)
        # A checkpoint is quickest when it has every arm of its problems before it at once.
        self.threads = Threads(min(MOST_CONNECTIONS, self.parallel * (16 if self.is_local else 1)))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        self.threads.__exit__()
        self.grader.__exit__()

    def thinker(self, key: str) -> Thinker:
        """Each `key` has a seed of its own."""
        seed = int(digest(self.seed, key), 16) % 2**31
        return Thinker(self.server, self.threads, self.setup, seed, self._has_whole_marks)

    def grade(self, prediction: str, cut_off: bool, question: Question) -> Grade:
        own_turn = up_to_any(self.setup.turns, prediction)  # stored progress may hold an invented turn
        marks = self.setup.marks.opening, self.setup.marks.closing
        return self.grader.grade(
            question.reference,
            own_turn,
            question.text,
            cut_off=cut_off and own_turn == prediction,
            marks=marks,
        )

    def require_spelling(self, texts: Iterable[str], questions: Sequence[Question] = ()) -> None:
        """Our models know few characters, so each question is checked. Others are made to know all."""
        marks, asked = self.setup.marks, questions if self.is_ours else questions[:1]
        fixed = (marks.opening, marks.closing, marks.answer_prefix, self.setup.instruction)
        require_spelling(self.server, self._frame, [*texts, *(q.text for q in asked), *fixed], self._length)

    def can_spell(self, text: str) -> bool:
        return not self.is_ours or all(has_token(self.server, self._length, letter) for letter in text)

    def tokens_in(self, text: str) -> int:
        return self._length(text) - self._length("") if text else 0

    def known_digits(self) -> str:
        """A model that learnt parity has no token for a 7, so no forgery may hold one."""
        return "".join(filter(self.can_spell, digits))

    @property
    def name(self) -> str:
        """In the names of its results."""
        return self.run.label if self.run else f"{self.server.identity['back_end']}-{self.server.name}"

    @property
    def description(self) -> Json:
        """For a result: the model, and the exact prompt that each question is put into."""
        around = self.server.prompt_for(QUESTION).rsplit(QUESTION, 1)
        prompt = f"{{question}}{self.setup.instruction}".join(around)
        return {"model": self.server.identity, "quantisation": self.server.quantisation, "prompt": prompt}

    @property
    def settings(self) -> Json:
        """All about it that could change a reply. Their hash names its progress files."""
        setup = asdict(self.setup)
        del setup["turns"]  # they follow from the chat template
        # At their defaults these are left out, so that the progress of earlier releases keeps its name.
        for name in ("system", "top_p", "template_kwargs"):
            if getattr(self.server, name) != getattr(Server, name):
                setup[name] = getattr(self.server, name)
        for name in ("after_closing", "instructed"):
            if setup["marks"][name] == getattr(Marks, name):
                del setup["marks"][name]
        return {"model": self.server.identity, "context": self.server.context, "seed": self.seed, **setup}

    @cached_property
    def _has_whole_marks(self) -> bool:
        stops = self.setup.marks.stops
        are_listed = all(stop.startswith("<") and stop in self.server.vocabulary for stop in stops)
        return are_listed or are_single_tokens(self._length, stops)

    @cached_property
    def _frame(self) -> str:
        return self.server.prompt_for(QUESTION)

    @cached_property
    def _length(self) -> Length:
        return length_after(self.server, self._frame)


def connect(settings: ModelSettings, budget: int, key: str | None = None) -> ServedModel:
    """`budget` is the most thinking that will be asked for. `key` replaces the usual API key."""
    server, run = _open_server(settings, budget, key)
    server.context = min(filter(None, (settings.context, server.context)), default=None)
    frame = server.prompt_for(QUESTION)
    if settings.system and not any(word in frame for word in settings.system.split()):
        note("this model's chat template does not show the text of --system in the prompt")

    if server.is_ours:
        marks, turns, instruction = marks_of(settings, usual_prefix="<a>"), tuple[str, ...](), ""
    else:
        marks = marks_of(settings, marks_shown_by(server, frame)).as_in(server.template_text())
        turns, instruction = turn_marks(frame, QUESTION, marks), INSTRUCTION * marks.instructed
    if settings.instruction is not None:
        instruction = settings.instruction and f"\n\n{settings.instruction}"
    server.show_marks((marks.opening, marks.closing))
    setup = Setup(marks, settings.answer_tokens, settings.temperature, instruction, turns)
    parallel = settings.parallel or (settings.back_end[0].parallel if settings.back_end else 50)
    return ServedModel(server, setup, settings.seed, parallel, settings.match, run)


def _open_server(settings: ModelSettings, budget: int, key: str | None) -> tuple[Server, "Run | None"]:
    if settings.back_end:
        back_end, target = settings.back_end
        http = HttpOptions(settings.timeout, settings.retries, key=api_key(settings) if key is None else key)
        needed = settings.context or budget + settings.answer_tokens + PROMPT_ROOM
        server = back_end.connect(
            Connection(target, http, settings.model, needed, settings.device, settings.precision)
        )
        server.system, server.top_p = settings.system, settings.top_p
        server.template_kwargs = settings.template_kwargs or {}
        return server, None

    from reasoning.core.runs import Run  # torch is slow to import, and a served model does without
    from reasoning.served.local import LocalModel, require_plain_questions

    workdir, name = Workdir(settings.workdir), settings.run or settings.usual_run
    run = Run(workdir, name, device=settings.device, edited_model=settings.edited_model)
    require_plain_questions(run)
    return LocalModel.of(run, settings.precision), run


def api_key(settings: ModelSettings) -> str:
    """The key for the server that these settings name. A checkpoint and Ollama usually have none."""
    if not settings.back_end:
        return ""
    if settings.key_env and not os.environ.get(settings.key_env):
        raise UserError("the variable that --key-env names is not set; give its name, and not the key")
    return os.environ.get(settings.key_env or settings.back_end[0].key_variable, "").strip()


def marks_of(settings: ModelSettings, shown: Marks | None = None, usual_prefix: str = "") -> Marks:
    """The flags have the last word. `shown` are the marks in the model's chat template."""
    start, end = settings.think_start, settings.think_end
    marks = shown if shown and settings.marks == "think" and not (start and end) else MARKS[settings.marks]
    if end:
        marks = replace(marks, closing=end, stops=(end.strip() or end,))
    return replace(
        marks,
        opening=start or marks.opening,
        always_opened=marks.always_opened or settings.open_thinking,
        answer_prefix=usual_prefix if settings.answer_prefix is None else settings.answer_prefix,
    )


def require_no_marks(strings: Iterable[str], marks: Marks) -> None:
    if any(mark in string for string in strings for mark in marks.stops):
        raise UserError("a string holds the mark that ends the thinking; leave the mark out")
