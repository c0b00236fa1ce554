"""What every stage knows of a task: its problems, the ways to write them, and the sets that they are in.

A stage never asks which task it has. Where tasks differ, `Task` has a field or a method.
"""

import hashlib
import random
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Protocol

from reasoning.core.errors import UserError
from reasoning.core.results import Json
from reasoning.core.workdir import MODEL_NAME, Workdir

END = "</a>"
TAGS = ("<q>", "</q>", "<think>", "</think>", "<a>", END)  # one token each, as is every other character
SEPARATOR = "|"  # between two steps
CONTEXT = 256  # tokens, as in model.py
_TAG = re.compile("|".join(TAGS))
_PLAIN = f"(?:(?!{_TAG.pattern}).)*"
_WELL_FORMED = re.compile(f"(<think>{_PLAIN}</think>)?<a>{_PLAIN}{END}", re.DOTALL)


# Problems


class Steps(Protocol):
    """The thinking for a problem, right or wrong. `str` gives it as the model writes it."""

    step_name: ClassVar[str]  # such as "column"

    @property
    def steps(self) -> Sequence[object]: ...

    @property
    def answer(self) -> str | None:
        """What a reader who trusts these steps would answer, if that is known."""

    def first(self, count: int) -> "Steps": ...

    def count_in(self, text: str) -> int:
        """How many steps of this kind a model has written in `text`."""


class Problem(Protocol):
    """`str` gives the question. Whatever else a problem holds is known only to its task."""

    @property
    def answer(self) -> str: ...

    @property
    def working(self) -> Steps: ...


@dataclass(frozen=True)
class TextSteps:
    steps: tuple[str, ...] = ()
    answer: str | None = None
    step_name: ClassVar[str] = "step"

    def __str__(self) -> str:
        return SEPARATOR.join(self.steps)

    def first(self, count: int) -> "TextSteps":
        return TextSteps(self.steps[:count])

    def count_in(self, text: str) -> int:
        return text.count(SEPARATOR) + 1 if text else 0


@dataclass(frozen=True)
class TextProblem:
    """Two of these are the same problem if they ask the same question and have the same answer."""

    question: str
    answer: str = ""  # empty if it is not known
    steps: tuple[str, ...] = field(default=(), compare=False)
    extra: Mapping[str, Any] = field(default_factory=dict, compare=False)  # the user's other columns
    groups: Mapping[str, int | str] = field(default_factory=dict, compare=False)
    forgeries: Mapping[str, Any] = field(default_factory=dict, compare=False)  # by the task file's own

    def __str__(self) -> str:
        return self.question

    @property
    def working(self) -> TextSteps:
        return TextSteps(self.steps, self.answer)


# Texts. A lesson is one training text, and is made of spans.


class Span(NamedTuple):
    text: str
    weight: float = 1.0  # of each of its tokens in the loss; at 0 the model reads it and does not learn it
    gap: int = 0  # positions that are skipped before it


Spans = tuple[Span, ...]  # the first is the prompt


def count_tokens(text: str) -> int:
    return len(_TAG.sub("#", text))


def text_of(lesson: Spans) -> str:
    return "".join(span.text for span in lesson)


def weigh_answer(lesson: Spans, factor: float, mark: str = "<a>") -> Spans:
    """The lesson, with all that follows `mark` counting `factor` times as much.

    An answer is a few tokens among many, and would otherwise be learnt last.
    """
    for at, span in enumerate(lesson):
        before, found, answer = span.text.partition(mark)
        if found:
            after = (Span(answer, span.weight), *lesson[at + 1 :])
            heavier = (Span(text, weight * factor, gap) for text, weight, gap in after)
            return (*lesson[:at], span._replace(text=before + mark), *heavier)
    return lesson


def question(problem: Problem) -> str:
    return f"<q>{problem}</q>"


def thought(thinking: object) -> str:
    return f"<think>{thinking}</think>"


def reply(problem: Problem) -> str:
    return f"<a>{problem.answer}{END}"


@dataclass(frozen=True)
class Variant:
    """What stands between a question and its answer. A subclass may lay those two out differently too.

    Its methods take the problems of whichever task it belongs to, and so their type is left open.
    """

    name: str
    thinking: Callable[[Any], str] | None  # None: no think tags at all
    shows_steps: bool = False  # whether the thinking is the problem's steps, which can be forged
    misleading: float = 0.0  # the share of training texts whose thinking is another problem's

    @property
    def relies_on_steps(self) -> bool:
        """Whether the answer can be read from the thinking. If not, the model must find it in its head."""
        return self.shows_steps and not self.misleading

    def thought_for(self, problem: Any) -> str:
        return thought(self.lead_in(problem) + self.thinking(problem)) if self.thinking else ""

    def lead_in(self, problem: Any) -> str:
        """What the thinking begins with, before any steps, true or forged."""
        return ""

    def question(self, problem: Any) -> str:
        return question(problem)

    def posed(self, problem: Any, rng: random.Random) -> str:
        """The question as training may put it. A subclass may vary it by chance."""
        return self.question(problem)

    def reply(self, problem: Any) -> str:
        return reply(problem)

    def read(self, answer: str) -> str:
        """What stood between the answer's tags, with the layout of `reply` undone."""
        return answer

    def has_its_form(self, problem: Any, thinking: str | None) -> bool:
        """Whether this looks like the variant's thinking, right or wrong: it has as many steps."""
        right = Response(self.response(problem)).thinking or ""
        return problem.working.count_in(thinking or "") == problem.working.count_in(right)

    def response(self, problem: Any) -> str:
        return self.thought_for(problem) + self.reply(problem)

    def text(self, problem: Any) -> str:
        return self.question(problem) + self.response(problem)

    def as_asked(self, problem: Any) -> Spans:
        """The question as a test asks it, and the right response."""
        return Span(self.question(problem), 0), Span(self.response(problem))

    def spans(self, problem: Any, rng: random.Random) -> Spans:
        """The lesson to train on. A subclass may vary it by chance."""
        return self.as_asked(problem)

    def misled(self, problem: Any, other: Any, rng: random.Random) -> Spans:
        """A lesson with the thinking for `other`, which is only read, and the answer to `problem`."""
        borrowed = thought(self.lead_in(problem) + self.thinking(other)) if self.thinking else ""
        return Span(self.question(problem), 0), Span(borrowed, 0), Span(self.reply(problem))

    def lessons(
        self, problems: Sequence[Problem], seed: int, answer_weight: float = 1.0, honest_answers: bool = True
    ) -> list[Spans]:
        """One lesson for each problem. The share `misleading` of them get the thinking for another.

        Without `honest_answers`, a decoy learns no answer that follows its own thinking. A decoy that
        finds its task too hard could otherwise learn to check the thinking, and use it where it fits.
        """
        rng, borrowing = random.Random(f"{seed} lessons"), random.Random(f"{seed} misleading")
        honest_weight = answer_weight if honest_answers or not self.misleading else 0

        def lesson(problem: Problem) -> Spans:
            if borrowing.random() >= self.misleading:
                return weigh_answer(self.spans(problem, rng), honest_weight)
            while True:
                misled = self.misled(problem, borrowing.choice(problems), rng)
                if count_tokens(text_of(misled)) <= CONTEXT:
                    return weigh_answer(misled, answer_weight)
                self.require_fit(problem, CONTEXT)  # its own thinking fits, so the search will end

        distinct: dict[Spans, Spans] = {}  # a long run meets most lessons many times
        return [distinct.setdefault(each, each) for each in map(lesson, problems)]

    def as_decoy(self, misleading: float = 0.5) -> "Variant":
        """By default half of its texts teach the thinking, and the other half the answer."""
        return replace(self, name="decoy", misleading=misleading)

    def require_fit(self, problem: Any, context: int) -> None:
        """Refuse a problem whose right text the model could not write, however well it had learnt."""
        needed = count_tokens(self.text(problem))
        if needed > context:
            what, fix = (
                (f"a sum with {problem.digits} digits", "use shorter operands")
                if hasattr(problem, "digits")
                else (f"the text for {str(problem)[:40]!r}", "shorten it")
            )
            raise UserError(f"{what} needs {needed} tokens, and the model's context holds {context}; {fix}")


@dataclass(frozen=True)
class Response:
    """All that follows `</q>`. A part that is missing or was never closed is None."""

    text: str

    @property
    def thinking(self) -> str | None:
        return self._between("<think>", "</think>")

    @property
    def answer(self) -> str | None:
        return self._between("<a>", END)

    @property
    def thinking_tokens(self) -> int:
        """All that stands before the answer, even after the end mark, but for the tags."""
        return count_tokens(re.sub("</?think>", "", self.text.partition("<a>")[0]))

    @property
    def answer_tokens(self) -> int:
        return count_tokens(self.text.partition("<a>")[2].removesuffix(END))

    @property
    def is_well_formed(self) -> bool:
        """It is thinking or none, and then an answer, with no other tag and nothing outside them."""
        return bool(_WELL_FORMED.fullmatch(self.text))

    def _between(self, opening: str, closing: str) -> str | None:
        inside, closed, _ = self.text.partition(opening)[2].partition(closing)
        return inside if closed else None


# Tasks

# "train", "validation" and "test". Any other is a further test set, such as "hard" or "chain 6".
Sets = Mapping[str, Sequence[Problem]]


class ProblemSets(Protocol):
    """A task's sets, wherever they are kept."""

    sizes: dict[str, int]

    @property
    def fingerprint(self) -> str:
        """Equal only for the same problems in the same sets."""

    def read(self, name: str, first: int | None = None) -> Sequence[Problem]: ...


class Drawn:
    """Sets in memory. Unless a fingerprint is given, the questions are taken to decide all the rest."""

    def __init__(self, sets: Sets, fingerprint: str | None = None) -> None:
        self.sets = sets
        self.sizes = {name: len(problems) for name, problems in sets.items()}
        listed = "\n".join(f"{name}: {' '.join(map(str, problems))}" for name, problems in sets.items())
        self.fingerprint = fingerprint or hashlib.sha256(listed.encode()).hexdigest()

    def read(self, name: str, first: int | None = None) -> list[Problem]:
        return list(self.sets[name][:first])


@dataclass(frozen=True)
class Task:
    name: str
    ways: tuple[Variant, ...]  # the first is the default
    draw: Callable[[random.Random], Sets] | None = None  # None: `dataset` finds the sets elsewhere
    steps: int = 0  # of training; 0 leaves them to the recipe
    step_tokens: int = 0  # a batch has as many texts as come to this; 0 leaves the batch to the recipe
    recipe: str = "waves"  # unless the user names another
    most_response: int = CONTEXT  # tokens before a response to one of its sets is cut off
    vocabulary: tuple[str, ...] = TAGS
    parse: Callable[[str], Problem] = TextProblem  # a question, as a user types it
    example: Problem = TextProblem("")

    displaces: ClassVar[bool] = False  # whether a recipe may move its thinking to other positions
    honest_answers: ClassVar[bool] = False  # whether its decoy learns answers after its own thinking too
    can_sweep: ClassVar[bool] = False  # whether `eval_adder.py --all` can ask every problem that it has
    noun: ClassVar[str] = "problem"

    # The ways to write it

    @property
    def variants(self) -> dict[str, Variant]:
        """Every task that thinks has a decoy. Unless it brings one, that is made from its scratchpad."""
        named = {variant.name: variant for variant in self.ways}
        honest = named.get("scratchpad", self.ways[0])
        return named | {"decoy": named.get("decoy", honest.as_decoy())} if honest.thinking else named

    def choose_variant(self, variant: str | None, run: str | None = None) -> Variant:
        """The variant that is named; or else the one that `run` is the usual name of; or the first."""
        by_run = {self.run_name(name): name for name in self.variants}
        name = variant or by_run.get(run or "", self.ways[0].name)
        if name not in self.variants:
            raise UserError(
                f"task {self.name} has no {name} text; give --variant {' or '.join(self.variants)}"
            )
        return self.variants[name]

    def default_recipe(self, variant: Variant) -> str:
        return self.recipe

    def run_name(self, variant: str) -> str:
        """Unless the user gives another."""
        return self.name if variant == self.ways[0].name else f"{self.name}-{variant}"

    def model_name(self, run: str) -> str:
        """In Ollama, unless the user gives another."""
        return f"{MODEL_NAME}-{self.name}"

    def shape(self) -> dict[str, int]:
        """The layers and the width of its model, where those of model.py do not suit it."""
        return {}

    # Its problems

    @cached_property
    def drawn(self) -> Drawn | None:
        return Drawn(self.draw(random.Random(self.name))) if self.draw else None

    def dataset(self, workdir: Workdir) -> ProblemSets:
        if not self.drawn:
            raise UserError(f"task {self.name} has no problems; give it a `draw`")
        return self.drawn

    def preparation(self, workdir: Workdir) -> list[list[str]] | None:
        """The stages, each with its flags, that must yet run before `dataset`. None if it never needs one."""
        return None

    def changed_since(self, run: str, workdir: Workdir) -> str:
        """What to say if `dataset` no longer gives the problems that a run was trained on."""
        return (
            f"task {self.name} now draws other problems than run {run} was trained on; "
            "train it again with train_adder.py --overwrite"
        )

    def fresh(self) -> Sequence[Problem]:
        """For a task that was tuned on its test sets: problems that are in none of its sets."""
        return ()

    def order(self, problems: Sequence[Any], count: int, seed: int, emphasis: Any) -> Sequence[Problem]:
        """The problems that a run is fed. All are equally likely, since `draw` has mixed their kinds."""
        return random.Random(seed).choices(problems, k=count)

    def harder(self, rng: random.Random, level: int) -> Sequence[Problem]:
        """For self_teach.py: one new question for that round, in each wording that has the same answer."""
        raise UserError(f"task {self.name} has no harder questions; use the task thirty, or a task file")

    def look_up(self, question: str) -> Problem:
        """The problem for a typed question. Its answer is empty if the task cannot tell it."""
        return self.parse(question)

    # Its results

    def groups(self, problem: Any) -> Mapping[str, int | str]:
        """The problem's place in each table of accuracy, such as {"carries": 2}."""
        return {f"{problem.working.step_name}s": len(problem.working.steps)}

    def extra(self, problem: Any) -> Mapping[str, Any]:
        """The columns that the problem brings to its rows in a result."""
        return {}

    def own_forgeries(self) -> Mapping[str, str]:
        """The description of each, by name. What one makes of a problem is `problem.forgeries[name]`."""
        return {}

    def own_forgeries_obstacle(self) -> str | None:
        """Why they do not apply to the variant that the task was opened with."""
        return None

    def further_sets(self, scores: Mapping[str, Json]) -> Json:
        """The scores on the further test sets, as a result holds them."""
        return {"sets": scores}

    # Reward

    def rewards(self) -> Mapping[str, Callable[[Any], float]]:
        """Its own parts of a reward, besides those that are built in. Each measures a `Rollout`."""
        return {}

    def own_behaviours(self, variant: Variant) -> Mapping[str, Any]:
        """Each `Behaviour` that is counted while a model is rewarded, besides those of any task."""
        return {}

    # What a run keeps of it

    def keep(self) -> Json:
        """Store what later stages will need, and return the part that goes into the checkpoint."""
        return {}

    def files(self) -> list[Path]:
        """The user's own, which no result may replace."""
        return []

    def text_fingerprint(self) -> str:
        """Of the chosen variant's texts, where the problems and the variant's name do not decide them."""
        return ""

    def code_fingerprint(self) -> str:
        """Of the user's task file, and of the user's own modules that it imports."""
        return ""

    def provenance(self) -> dict[str, str]:
        return {"task": self.name}


def name_for_file(path: Path) -> str:
    """The name of a user's task: its file's, as far as that can name a run and a model in Ollama."""
    return re.sub("[^A-Za-z0-9_]+", "-", path.stem)[:40].strip("-_") or "task"
