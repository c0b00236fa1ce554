"""All that an instrument asks of a model, and what the back ends share in answering it."""

import argparse
import json
import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache, partial
from typing import Any, NamedTuple, Protocol

from reasoning.core.errors import UnknownToken, UserError
from reasoning.core.results import Json
from reasoning.core.terminal import progress_bar
from reasoning.tasks.task import END

RANKED = 20  # tokens; no server tells of more by default
# A chat whose last turn is finished. Each server knows the thinking of a message by another name.
FINISHED_CHAT = [
    {"role": "user", "content": "1+1"},
    {
        "role": "assistant",
        "content": "2",
        **dict.fromkeys(("thinking", "reasoning", "reasoning_content"), "1"),
    },
]


class Option(NamedTuple):
    """A token that could come next."""

    token: str
    probability: float | None  # None: the server does not tell, as Ollama does not for the end of a text
    ends: bool = False  # whether it is the end of the text


class Request(NamedTuple):
    text: str
    most: int  # new tokens, at least one
    stops: tuple[str, ...] = ()
    temperature: float = 0.0
    seed: int = 0


class Completion(NamedTuple):
    text: str  # without the stop, or the end of the text
    read: int  # tokens in the request's text
    written: int  # tokens, with the one that stopped it
    stopped: bool  # by a stop or the end of the text; or else it ran out of tokens


class Looped(Completion):
    """The server broke the text off because the model repeated itself. It gave no counts, so they are 0."""


class Server(Protocol):
    """A model that continues any text. Many threads may call it at once.

    An adapter writes the first three methods. The rest follow from those, unless it has a quicker way.
    """

    name: str
    identity: dict[str, Any]  # tells one model from another, wherever it is served
    facts: Mapping[str, Any] = {}  # all else that the server tells of its weights, such as their size
    context: int | None  # tokens, if that is known
    end: str = "<end>"  # the token that ends a text
    most: int = 256  # tokens, after which `continue_texts` and `weigh` cut a text off
    vocabulary: Sequence[str] = ()  # empty if the server does not tell
    thinks: bool = False  # whether the server says that the model writes thinking
    template: str = ""  # the source of its chat template, if the server tells
    marks: tuple[str, ...] = ()  # see `show_marks`
    system: str | None = None  # the system prompt. None: that of the chat template
    template_kwargs: Mapping[str, Any] = {}  # variables of the chat template, such as `enable_thinking`
    top_p: float = 1.0  # of every request that has a temperature
    quantisation: str | None = None  # of its weights, if the server tells
    tokens_written: int = 0  # about so many until now, for a progress bar

    def prompt_for(self, message: str) -> str:
        """The message, as the model's own chat template lays it out."""

    def complete(self, request: Request) -> Completion: ...

    def next_tokens(self, text: str) -> list[Option]:
        """The tokens that could come next, best first. A control token may be spelt as nothing."""

    @property
    def is_ours(self) -> bool:
        """Whether this project trained it, on any task. Only such a model ends its texts with `</a>`."""
        return self.end == END

    def template_text(self) -> str:
        """The chat template. Where its source does not tell enough, chats that it laid out are added."""
        return self.template

    def messages(self, message: str) -> list[dict[str, str]]:
        system = [] if self.system is None else [{"role": "system", "content": self.system}]
        return [*system, {"role": "user", "content": message}]

    def chat(self, message: str) -> Json:
        """In the words of llama-server and vLLM."""
        variables = {"chat_template_kwargs": self.template_kwargs} if self.template_kwargs else {}
        return {"messages": self.messages(message), **variables}

    def sampling(self, request: Request) -> dict[str, float]:
        """In the words that all three servers use."""
        top_p = self.top_p if request.temperature else 1
        return {"temperature": request.temperature, "top_p": top_p, "seed": request.seed}

    def release(self) -> None:
        """Give back the memory of a model in this process. It is asked nothing more."""
        return

    def count_tokens(self, written: int) -> None:
        self.tokens_written += written

    def show_marks(self, marks: Sequence[str]) -> None:
        """Have these marks spelt out in every reply. A server may hide those that are control tokens."""
        tags = (tag for mark in marks for tag in re.findall(r"<[^<>]+>|\[[^][]+\]", mark))
        self.marks = tuple(dict.fromkeys([*marks, *tags]))

    def likeliest(self, text: str) -> list[str]:
        return [option.token for option in self.next_tokens(text)]

    def continue_texts(self, texts: Sequence[str], label: str | None = None) -> list[str]:
        """What the model writes after each text, greedily, with its end. A `label` names the progress bar."""
        written = []
        with progress_bar(len(texts), 0, "text", label or self.name) as bar:
            for text in texts:
                completion = self.complete(Request(text, self.most))
                written.append(completion.text + self.end * completion.stopped)
                bar.update()
        return written

    def weigh(self, text: str, rivals: int) -> list[list[Option]]:
        """For each token that the model writes greedily after `text`: that token, then its best rivals."""
        steps: list[list[Option]] = []
        while len(steps) < self.most and not (steps and steps[-1][0].ends):
            options = self.next_tokens(text)[: rivals + 1]
            steps.append([each._replace(token=self.end) if each.ends else each for each in options])
            text += options[0].token
        return steps


def json_object(text: str) -> Json:
    """Reads the value of --template-kwargs."""
    try:
        if isinstance(found := json.loads(text), dict):
            return found
    except (ValueError, RecursionError):
        pass
    raise argparse.ArgumentTypeError("""give a JSON object, as in '{"enable_thinking": true}'""")


# Reading a server's reply


def option_from(entry: Mapping[str, Any], end: str) -> Option:
    """From a token and its log-probability, as Ollama and llama-server give them."""
    return Option(text_from(entry["token"]), math.exp(entry["logprob"]), entry["token"] in ("", end))


def text_from(field: object) -> str:
    if not isinstance(field, str):
        raise ValueError("a text is missing")
    return field


def completion_from(text: object, read: object, written: object, stopped: bool) -> Completion:
    """From the fields of a server's reply, which may hold anything."""
    if not (isinstance(read, int) and isinstance(written, int) and min(read, written) >= 0):
        raise ValueError("a count of tokens is missing")
    if not (written or stopped):
        raise UserError("the server gave up a reply before its first token")
    return Completion(text_from(text), read, written, stopped)


@contextmanager
def understood() -> Iterator[None]:
    """Within this, a field that is missing is the fault of the server's reply."""
    try:
        yield
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError) as error:
        raise UserError(f"the server's reply is not as expected ({error!r}); check what kind it is") from None


def stamp(checkpoint: str) -> str:
    """The line by which an export says, wherever it is served, which checkpoint it was made from."""
    return f"Exported by tiny-adder from checkpoint {checkpoint}"


def read_stamp(text: object) -> dict[str, str]:
    """As a field of a served model's identity. A model from elsewhere has none."""
    found = re.search(stamp("([0-9a-f]{64})"), str(text))
    return {"checkpoint": found[1]} if found else {}


# Can a model read a text at all? A server drops, without a word, what its vocabulary cannot spell.

SPACERS = "0123456789"  # between them, copies of a character cannot merge into one token
_RARE = "1+1\U00010348\U00012000\U0001d11e\U000e0041"  # a sum, and four characters that hardly any text has
# Most of the bytes that UTF-8 needs, as GPT-2's vocabulary spells them.
_GPT2_BYTES = {*map(chr, [*range(0xAE, 0xC0), *range(0xC2, 0xF1), *range(0x120, 0x144)])}


Length = Callable[[str], int]


def length_after(server: Server, prompt: str) -> Length:
    """The count of prompt tokens with a text added, which every server gives. No text is asked twice."""

    @cache
    def length(text: str) -> int:
        try:
            return server.complete(Request(prompt + text, 1)).read
        except UnknownToken:
            return 0

    return length


def has_byte_vocabulary(server: Server) -> bool:
    """Such a model can read any text. It needs several tokens for a rare character, where others drop it."""
    if server.is_ours:
        return False
    if tokens := {*server.vocabulary}:  # as SentencePiece writes bytes, and as GPT-2 does
        return {"<0x80>", "<0xF0>"} <= tokens or tokens >= _GPT2_BYTES
    return length_after(server, "")(_RARE) > len(_RARE) + 2  # a server may add a token at each end


def are_single_tokens(length: Length, marks: Iterable[str]) -> bool:
    """Only a tag or one character counts, since a word can merge with what stands before it."""
    return all(
        (len(mark) == 1 or mark[0] + mark[-1] in ("<>", "[]")) and length(mark) == length("") + 1
        for mark in marks
    )


def has_token(server: Server, length: Length, text: str) -> bool:
    if server.is_ours and server.vocabulary:  # of characters, so it can simply be read
        return text in server.vocabulary
    if len(text) == 1:
        return length(text.join(SPACERS)) > length(SPACERS)
    return length(text) == length("") + 1


def require_spelling(server: Server, prompt: str, texts: Iterable[str], length: Length | None = None) -> None:
    if has_byte_vocabulary(server):
        return
    is_known = partial(has_token, server, length or length_after(server, prompt))
    for text in texts:
        untagged = re.sub("<[^<>]+>", lambda tag: "" if is_known(tag[0]) else tag[0], text)
        lacking = [c for c in dict.fromkeys(untagged) if not is_known(c)]
        if lacking:
            raise UserError(
                f"{server.name} has no token for {''.join(lacking)[:20]!r}, so it would never see "
                f"{text[:60]!r} whole; leave that out, or choose a model with a wider vocabulary"
            )
