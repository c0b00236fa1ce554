"""python reasoning/sampling_tree.py 472+38
python reasoning/sampling_tree.py 472+38 --prefix "2+8+0=00|"    plant a mistake, and watch it spread
python reasoning/sampling_tree.py 472+38 --ollama tiny-adder      or any other served model

How sure is the model of each token? Shows the token that it chose and the rivals, and follows the
likeliest rivals to their own answers.
"""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from reasoning.adder_data import ADDITION, VARIANTS, tidy
from reasoning.core.errors import UserError
from reasoning.core.flags import BadFlag, at_most, count, flag, parse, run_stage
from reasoning.core.results import Json, Record, claim_result, result_path, save_result
from reasoning.core.runs import RunSettings
from reasoning.core.terminal import visible
from reasoning.core.tokenizer import Tokenizer
from reasoning.core.workdir import Workdir, file_name
from reasoning.served.back_ends import SERVERS, BackEnd, Connection
from reasoning.served.client import HttpOptions
from reasoning.served.local import LocalModel
from reasoning.served.marks import MARKS, marks_shown_by
from reasoning.served.ollama import MOST_RIVALS
from reasoning.served.server import Request, Server, json_object, require_spelling
from reasoning.tasks.registry import question_for
from reasoning.tasks.task import END, Problem, Response, TextProblem, Variant

FOLLOWED_WHEN_SERVED = 8  # each costs a whole response
BRANCHES_PRINTED = 5


@dataclass(frozen=True, kw_only=True)
class Settings(RunSettings):
    question: list[str] = flag([], positional=True, nargs="*")
    """What the model is asked. By default it is 472+38, or for another task its example."""
    prefix: str = flag("", metavar="TEXT")
    """The start of the thinking, as you want it."""
    ollama: str | None = flag(None, metavar="MODEL")
    """Ask this model in the Ollama at OLLAMA_HOST, in place of a run."""
    llama_server: str | None = flag(None, metavar="URL")
    """Ask the model in llama.cpp's server at this address."""
    openai: str | None = flag(None, metavar="URL")
    """Ask the model behind OpenAI-style completions, as vLLM serves them."""
    hf: str | None = flag(None, metavar="MODEL")
    """Load this Hugging Face model, by its name or its folder."""
    template_kwargs: Json | None = flag(None, json_object, "JSON")
    """Variables for a served model's chat template, such as {"enable_thinking": true}."""
    rivals: int = flag(2, at_most(MOST_RIVALS), "N")
    """How many rivals are shown for each token."""
    follow: int | None = flag(None, count, "N")
    """How many of the likeliest rivals are followed. By default all are, or for a served model 8."""
    max_tokens: int = flag(200, count, "N")
    """The longest continuation."""

    def __post_init__(self) -> None:
        if len(self.served) > 1:
            raise BadFlag("give only one of --ollama, --llama-server, --openai and --hf")
        if any(not target for _, target in self.served):
            raise BadFlag("a model's name or a server's address cannot be empty")
        if self.template_kwargs and not self.served:
            raise BadFlag("--template-kwargs is for a served model, and a run has no chat template")

    @property
    def served(self) -> list[tuple[BackEnd, str]]:
        """The back end that is named, with the value of its flag."""
        given = [(back_end, getattr(self, back_end.name.replace("-", "_"))) for back_end in SERVERS]
        return [(back_end, target) for back_end, target in given if target is not None]


@dataclass
class Rival:
    token: str
    probability: float | None  # None if the server does not tell


@dataclass
class FollowedRival(Rival):
    continuation: str
    answer: str | None


@dataclass
class Token:
    token: str
    probability: float | None
    rivals: list[FollowedRival | Rival]


class Branch(NamedTuple):
    before: str  # the response up to the rival
    replaces: str
    rival: FollowedRival


@dataclass(kw_only=True)
class Result(Record):
    run: str | None = None  # from here to `edited_model` as in `Measured`, unless the model is served
    task: str | None = None
    task_file: str | None = None
    task_sha256: str | None = None
    variant: str | None = None
    checkpoint: str | None = None
    data: str | None = None
    edited_model: str | None = None
    model: Json | None = None  # the identity of a served model
    question: str
    truth: str | None
    prompt: str
    prefix: str
    response: str
    answer: str | None
    tokens: list[Token]

    @property
    def source(self) -> str:
        """As in "run scratchpad" or "qwen3 in Ollama"."""
        if not self.model:
            return f"run {self.run}"
        where = {back_end.name: back_end.where for back_end in SERVERS}
        return f"{self.model.get('model')} {where.get(self.model.get('back_end', ''), '')}".strip()

    def branches(self) -> list[Branch]:
        """The rivals that were followed, likeliest first."""
        found, before = [], self.prefix
        for step in self.tokens:
            found += [
                Branch(before, step.token, each) for each in step.rivals if isinstance(each, FollowedRival)
            ]
            before += step.token
        return sorted(found, key=lambda branch: -(branch.rival.probability or 0))


# The method


@dataclass(frozen=True)
class Query:
    """A model and what it is asked."""

    model: Server
    name: str  # for the result's file
    about: Json  # the fields by which the result names the model
    question: str
    prompt: str
    prefix: str
    read_answer: Callable[[str], str | None]  # from a whole response
    truth: str | None = None


def grow_tree(query: Query, rivals: int, follow: int | None) -> Result:
    """The greedy response that begins with the prefix. Of all rivals, the `follow` likeliest are taken on."""
    steps = query.model.weigh(query.prompt + query.prefix, rivals)  # each the chosen token, then its rivals
    chosen = [options[0].token for options in steps]
    tokens = [Token(*first[:2], [Rival(*each[:2]) for each in others]) for first, *others in steps]

    forks = [(at, rank, rival) for at, options in enumerate(steps) for rank, rival in enumerate(options[1:])]
    forks = sorted(forks, key=lambda fork: -(fork[2].probability or 0))[:follow]
    starts = [query.prefix + "".join(chosen[:at]) + rival.token for at, _, rival in forks]
    open_ended = [query.prompt + start for start, fork in zip(starts, forks, strict=True) if not fork[2].ends]
    continuations = iter(query.model.continue_texts(open_ended, "rivals"))
    for start, (at, rank, rival) in zip(starts, forks, strict=True):
        text = "" if rival.ends else next(continuations)
        answer = query.read_answer(start + text)
        tokens[at].rivals[rank] = FollowedRival(rival.token, rival.probability, text, answer)

    response = query.prefix + "".join(chosen)
    return Result(
        **query.about,
        question=query.question,
        truth=query.truth,
        prompt=query.prompt,
        prefix=query.prefix,
        response=response,
        answer=query.read_answer(response),
        tokens=tokens,
    )


# What the model is asked


def query_for_run(settings: Settings) -> Query:
    run = settings.open_run()
    typed = " ".join(settings.question) or str(run.task.example)
    problem, model = run.task.look_up(typed), LocalModel.of(run, "float32", settings.max_tokens)
    query = Query(model, run.label, run.provenance(), typed, "", settings.prefix, str)
    return as_one_of_ours(query, problem, run.variant, "<think>" if run.variant.thinking else "<a>")


def query_for_server(settings: Settings, back_end: BackEnd, target: str) -> Query:
    http = HttpOptions(retries=0, key=os.environ.get(back_end.key_variable, "").strip())
    model = back_end.connect(Connection(target, http, device=settings.device))
    model.most, model.template_kwargs = settings.max_tokens, settings.template_kwargs or {}
    typed, prefix = " ".join(settings.question) or str(ADDITION.example), settings.prefix
    prompt = model.prompt_for(typed)
    marks = MARKS["think"] if model.is_ours else marks_shown_by(model, prompt)
    model.show_marks((marks.opening, marks.closing))
    is_open = prompt.rstrip().endswith(marks.opening)  # some chat templates write the mark themselves

    def read_answer(response: str) -> str | None:
        if model.is_ours:
            return Response(response).answer
        _, closed, after = response.removesuffix(model.end).rpartition(marks.closing)
        is_thinking = not closed and (is_open or marks.opening in response)
        return None if is_thinking or not response.endswith(model.end) else after.strip() or None

    name = f"{back_end.name}-{file_name(model.name)}"
    query = Query(model, name, {"model": model.identity}, typed, prompt, prefix, read_answer)
    if model.is_ours and model.vocabulary and model.context:
        model.context -= 1  # a server keeps the last position free
        return as_one_of_ours(query, question_for(model.vocabulary, typed), VARIANTS["direct"], marks.opening)

    model.complete(Request(prompt, 1))  # a server that misreads its own prompt is refused here
    require_spelling(model, prompt, [typed, prefix])
    has_marks = marks != MARKS["think"] or marks.closing in model.template
    thinks = (model.thinks or model.is_ours or has_marks) and not prompt.rstrip().endswith(marks.closing)
    if (prefix or marks.always_opened) and thinks and not is_open and marks.opening not in prefix:
        in_lines = not model.is_ours and marks.after_closing != ""
        prefix = marks.opening + "\n" * in_lines + prefix
    return replace(query, prefix=prefix)


def as_one_of_ours(query: Query, problem: Problem, variant: Variant, opening: str) -> Query:
    """Its vocabulary and its task are known, so what it could not read is refused, and the truth is told."""
    model, prompt = query.model, variant.question(problem)
    context = model.context or 0
    variant.require_fit(problem, context)
    # Spaces mean nothing in a sum, and are dropped there.
    prefix = query.prefix if isinstance(problem, TextProblem) else re.sub(r"\s", "", tidy(query.prefix))
    if prefix and not prefix.startswith(("<think>", "<a>")):
        prefix = opening + prefix
    if END in prefix:
        raise UserError(f"{END} ends the text, so nothing could follow; leave it out of --prefix")
    # A rival at the very end of the context would leave no room to go on.
    room = context - 1 - len(Tokenizer(model.vocabulary, END).encode(prompt + prefix))
    if room < 1:
        raise UserError("the question and --prefix fill the model's context; shorten them")
    model.most = min(model.most, room)

    def read_answer(response: str) -> str | None:
        answer = Response(response).answer
        return answer and variant.read(answer)

    return replace(query, prompt=prompt, prefix=prefix, read_answer=read_answer, truth=problem.answer or None)


# In the terminal


def show_probability(probability: float | None) -> str:
    """A sure model's odds lie in the last digits: 99.9974% and 0.0026%."""
    if probability is None:
        return "not told"
    if probability < 1e-6:
        return "<0.0001%"
    if probability > 1 - 1e-6:
        return ">99.9999%"
    return f"{probability:.1%}" if 0.01 <= probability <= 0.99 else f"{probability:.4%}"


def show_token(token: str) -> str:
    """On its own, a token that is or begins with a space needs a sign for it."""
    return visible(token).replace(" ", "\N{OPEN BOX}")


def print_tree(tree: Result) -> None:
    def option(entry: Token | Rival) -> str:
        shown = f"{show_token(entry.token):<11}{show_probability(entry.probability):>10}"
        if isinstance(entry, FollowedRival):
            shown += f" -> {visible(entry.answer or 'no answer')[-14:]}"
        return shown

    print(visible(f"{tree.question}: {tree.response}"), end="\n\n")
    print(f"{'chosen':<26}rivals, and their answers")
    for step in tree.tokens:
        rivals = "".join(f"{option(rival):<41}" for rival in step.rivals)
        print(f"{option(step)}     {rivals}".rstrip())

    print("\nThe likeliest other ways that it could have gone:")
    for before, _, rival in tree.branches()[:BRANCHES_PRINTED]:
        text = f"{before[-60:]}[{rival.token}]{rival.continuation[:80]}"
        print(f"{show_probability(rival.probability):>10}  {visible(text)}")
    truth = f" (the true answer is {tree.truth})" if tree.truth else ""
    print("\nAnswer:", visible((tree.answer or "none") + truth))


def asked_of(settings: Settings, question: str) -> Json:
    """What makes a tree another tree, besides its model."""
    names = ("prefix", "rivals", "follow", "max_tokens", "template_kwargs")
    return {"question": question, **{name: getattr(settings, name) for name in names}}


def result_file(settings: Settings, name: str, question: str) -> Path:
    usual = Workdir(settings.workdir).result("tree", name + "_prefix" * bool(settings.prefix))
    return settings.out or result_path(usual, asked_of(settings, question))


def main() -> None:
    settings = parse(Settings, __doc__)
    if settings.served:
        settings = replace(settings, follow=settings.follow or FOLLOWED_WHEN_SERVED)
    query = query_for_server(settings, *settings.served[0]) if settings.served else query_for_run(settings)
    out = claim_result(result_file(settings, query.name, query.question))

    tree = grow_tree(query, settings.rivals, settings.follow)

    tree.asked = asked_of(settings, query.question)
    save_result(out, settings, tree)
    print_tree(tree)
    if not tree.response.endswith(query.model.end):
        print("The response was cut off, by --max-tokens or by the model's context")
    print(f"Wrote {out}")


if __name__ == "__main__":
    run_stage(main)
