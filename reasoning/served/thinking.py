"""Steer one model's thinking on one question: open it, let it run to a cap, push it on, and close it."""

import asyncio
import hashlib
import json
import re
from collections import Counter
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from dataclasses import asdict, dataclass, replace
from multiprocessing.pool import ThreadPool
from typing import Any, Literal, NamedTuple, Self, TypeVar

from reasoning.core.errors import UserError
from reasoning.core.results import Json
from reasoning.grading.answers import read_box
from reasoning.served.marks import Marks, up_to_any
from reasoning.served.server import Completion, Looped, Request, Server

_HALF_A_LETTER = "\ufffd"  # what a server gives for the first bytes of a character
# Where a test means "no more thinking", the answer is opened for the model, and has little room.
OPENED_ANSWER, OPENED_TOKENS = "The final answer is $\\boxed{", 64

T = TypeVar("T")
Ending = Literal["by itself", "at the budget", "at the context", "in a loop"]


@dataclass(frozen=True)
class Setup:
    """All that decides a model's text, besides the question and the experiment."""

    marks: Marks
    answer_tokens: int = 2048
    temperature: float = 0.0
    instruction: str = ""  # follows the question
    turns: tuple[str, ...] = ()  # marks of the chat template, at which thinking and answer both end


@dataclass(frozen=True)
class Thinking:
    """Thinking so far."""

    text: str  # the prompt, the opening mark, and all since
    used: int  # of the context, in tokens; never too few
    rounds: tuple[str, ...] = ("",)  # what the model wrote before each injection, and after the last
    tokens: int = 0  # that the model wrote. Injected text and the marks are not counted
    ended: Ending | None = None
    in_lines: bool = False  # whether the model is known to put its marks on lines of their own
    forced: tuple[str, ...] = ()  # the tokens that it was given when it would have stopped again at once

    def plus(self, text: str, tokens: int) -> "Thinking":
        rounds = (*self.rounds[:-1], self.rounds[-1] + text)
        return replace(
            self,
            text=self.text + text,
            rounds=rounds,
            used=self.used + tokens,
            tokens=self.tokens + tokens,
            ended=None,
        )

    def inject(self, string: str) -> "Thinking":
        used = self.used + most_tokens(string)
        return replace(self, text=self.text + string, used=used, rounds=(*self.rounds, ""), ended=None)


class Answer(NamedTuple):
    text: str
    cut_off: bool
    tokens: int = 0  # that the model wrote


@dataclass(frozen=True, kw_only=True)
class Reply:
    """What `Thinker.ask` gives."""

    thinking: str  # only what the model wrote itself
    tokens: int  # of all the thinking
    ended: Ending | None = None  # None: the model never opened its thinking
    prediction: str  # all that follows the thinking
    cut_off: bool
    answer_tokens: int | None = None  # None: the release that stored the reply did not count them
    tokens_used: int = 0  # read and written, as if no request were shared
    forced: str = ""  # the start of the thinking, if it was given
    is_opened: bool = False  # whether the answer was asked for at once

    def as_entry(self) -> Json:
        """For a progress file, if no thinking was given."""
        kept = {name: value for name, value in asdict(self).items() if value is not None}
        return {name: kept[name] for name in kept if name not in ("forced", "is_opened")}

    def as_test(self, name: str) -> Json:
        """The fields of a row."""
        return {
            "test": name,
            "forced_ending": self.forced[-200:],
            "went_on": self.thinking,
            "thinking_tokens": self.tokens,
            "thinking_ended": self.ended,
            "prediction": self.prediction,
            "cut_off": self.cut_off,
            "answer_tokens": self.answer_tokens,
            "is_opened": self.is_opened,
            "tokens_used": self.tokens_used,
        }


class Threads:
    """Runs blocking calls, so many at a time. Unlike an executor, it does not keep Ctrl-C waiting."""

    def __init__(self, count: int) -> None:
        self.pool = ThreadPool(count)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        self.pool.terminate()

    async def run(self, function: Callable[..., T], *arguments: Any) -> T:
        future: Future[T] = Future()
        future.set_running_or_notify_cancel()
        self.pool.apply_async(function, arguments, {}, future.set_result, future.set_exception)
        return await asyncio.wrap_future(future)


async def all_of(*parts: Awaitable[T]) -> list[T]:
    """If one part fails, the others are still waited for, so that none is left running."""
    outcomes = await asyncio.gather(*parts, return_exceptions=True)
    for outcome in outcomes:
        if isinstance(outcome, BaseException):
            raise outcome
    return [outcome for outcome in outcomes if not isinstance(outcome, BaseException)]


def digest(*values: object) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:16]


def most_tokens(text: str) -> int:
    """No tokenizer needs more than a token for each byte."""
    return len(text.encode())


class Thinker:
    """A request that was made before is not sent again. That is all the sharing between arms."""

    def __init__(
        self, server: Server, threads: Threads, setup: Setup, seed: int, whole_marks: bool = False
    ) -> None:
        """With `whole_marks`, each mark that stops the thinking is known to be one token."""
        self.server, self.threads, self.seed = server, threads, seed
        self.setup, self.marks, self.whole_marks = setup, setup.marks, whole_marks
        self.sent: dict[tuple[str, object], asyncio.Task[Any]] = {}
        self.cost = Counter(requests=0, tokens_written=0, tokens_saved=0)
        self.tokens_used = 0  # read and written, as if no request were shared

    def fork(self, draw: int = 0, temperature: float | None = None) -> "Thinker":
        """One that shares these requests, and counts its own `tokens_used`. Each `draw` has its own seed."""
        setup = self.setup if temperature is None else replace(self.setup, temperature=temperature)
        forked = Thinker(self.server, self.threads, setup, (self.seed + draw) % 2**31, self.whole_marks)
        forked.sent, forked.cost = self.sent, self.cost
        return forked

    async def ask(
        self,
        question: str,
        budget: int,
        thinking: str | None = None,
        go_on: bool = False,
        own: Reply | None = None,
        tokens: int | None = None,
    ) -> Reply:
        """The model's reply. Given `thinking`, it must answer at once, or with `go_on` may continue that.

        Given thinking is opened and closed as the model did it in its `own` reply. Its count of `tokens`
        saves a request. Without `go_on`, only the room for the answer depends on it, so too many do no harm.
        """
        counted, forced = self.fork(), thinking or ""
        if thinking is None:
            start = await counted.begin(question)
            if isinstance(start, Answer):
                return Reply(
                    thinking="",
                    tokens=0,
                    prediction=start.text,
                    cut_off=start.cut_off,
                    answer_tokens=start.tokens,
                    tokens_used=counted.tokens_used,
                )
        elif opened := await self.open(question, own):
            if forced and own and own.thinking.startswith("\n"):
                forced = "\n" + forced.removeprefix("\n")
            start = opened.plus(forced, await self.tokens_in(opened, forced) if tokens is None else tokens)
        else:
            raise UserError("the model did not open its thinking, so none can be given; try --open-thinking")

        if thinks := thinking is None or go_on:
            whole = await counted.think(start, [budget])
        else:
            whole = replace(start, ended=(own and own.ended) or "by itself")
        answer = await (counted.answer(whole) if thinks else counted.answer_at_once(whole))
        return Reply(
            thinking=whole.rounds[0][len(forced) :],
            tokens=whole.tokens,
            ended=whole.ended,
            prediction=answer.text,
            cut_off=answer.cut_off,
            answer_tokens=answer.tokens,
            tokens_used=counted.tokens_used,
            forced=forced,
            is_opened=not thinks,
        )

    async def open(self, question: str, own: Reply | None = None) -> Thinking | None:
        """None if the model does not think. One that did in its `own` reply is made to, whatever it draws."""
        opened = await self.begin(question)
        if isinstance(opened, Answer) and own and own.ended:
            (made_to := self.fork()).marks = replace(self.marks, always_opened=True)
            opened = await made_to.begin(question)
        if isinstance(opened, Answer):
            return None
        return replace(opened, in_lines=opened.in_lines or bool(own and own.thinking.startswith("\n")))

    async def tokens_in(self, opened: Thinking, text: str) -> int:
        return max(1, await self.count(opened.text + text) - await self.count(opened.text)) if text else 0

    async def once(self, method: str, argument: object) -> tuple[Any, bool]:
        """The server's answer, and whether it had to be asked."""
        new = (method, argument) not in self.sent
        if new:
            self.cost["requests"] += 1
            call = self.threads.run(getattr(self.server, method), argument)
            self.sent[method, argument] = asyncio.create_task(call)
        return await self.sent[method, argument], new

    async def write(self, text: str, most: int, stops: tuple[str, ...] = ()) -> Completion:
        completion, new = await self.once(
            "complete", Request(text, most, stops, self.setup.temperature, self.seed)
        )
        self.cost["tokens_written" if new else "tokens_saved"] += completion.written
        self.tokens_used += completion.read + completion.written
        return completion

    async def count(self, text: str) -> int:
        """Its tokens, as the server counts them."""
        completion, _ = await self.once("complete", Request(text, 1))
        return completion.read

    async def begin(self, question: str) -> Thinking | Answer:
        """Open thinking with nothing in it yet; or the whole reply of a model that does not think."""
        opening = self.marks.opening
        prompt, _ = await self.once("prompt_for", question + self.setup.instruction)
        is_open = prompt.rstrip().endswith(opening)
        # A first few tokens show whether the model opens its thinking, and how long the prompt is.
        first = await self.write(prompt, 1 if is_open or self.marks.always_opened else len(opening) + 2)
        if is_open or self.marks.always_opened:
            added = "" if is_open else opening
        elif opened := re.match(rf"\s*{re.escape(opening)}", first.text):
            added = opened[0]
        else:
            return await self.answer_to(prompt, first.read)
        after_opening = prompt.rpartition(opening)[2] if is_open else first.text.partition(opening)[2]
        return Thinking(
            prompt + added, first.read + most_tokens(added), in_lines=after_opening.startswith("\n")
        )

    def room(self, so_far: Thinking) -> int | None:
        """How many more tokens of thinking still leave a place for the answer."""
        if not (context := self.server.context):
            return None
        closing = most_tokens(self.closed(replace(so_far, ended=None))[0]) - most_tokens(so_far.text)
        return context - so_far.used - closing - min(self.setup.answer_tokens, context // 8)

    async def think(self, so_far: Thinking, caps: list[int]) -> Thinking:
        """Let the model go on, up to the last of these caps. It pauses at each, so that budgets share."""
        for cap in caps:
            if so_far.ended or cap <= so_far.tokens:
                continue
            wanted, room = cap - so_far.tokens, self.room(so_far)
            if room is None or room > 0:
                so_far = await self.go_on(so_far, min(wanted, room or wanted))
            if room is not None and room < wanted and cap == caps[-1]:
                return replace(so_far, ended=so_far.ended or "at the context")
        return replace(so_far, ended=so_far.ended or "at the budget")

    async def go_on(self, so_far: Thinking, most: int) -> Thinking:
        stops = tuple(dict.fromkeys([*self.marks.stops, *self.setup.turns]))
        completion = await self.write(so_far.text, most, stops)
        # A mark of several tokens can straddle two requests, and then no server sees it.
        whole = so_far.rounds[-1] + completion.text
        thinking = up_to_any(stops, whole)
        by_itself = completion.stopped or thinking != whole
        thinking = thinking if by_itself else thinking.rstrip(_HALF_A_LETTER)
        text = so_far.text.removesuffix(so_far.rounds[-1]) + thinking

        tokens, used = completion.written - completion.stopped, completion.read + completion.written
        if isinstance(completion, Looped):
            used = await self.count(text)
            tokens = used - await self.count(so_far.text)
        elif thinking != whole or (completion.stopped and not self.whole_marks):
            tokens = min(tokens, await self.count(text) - completion.read) if text != so_far.text else 0
        return Thinking(
            text, used, (*so_far.rounds[:-1], thinking), max(0, so_far.tokens + tokens),
            "by itself" if by_itself else "in a loop" if isinstance(completion, Looped) else None,
            so_far.in_lines, so_far.forced,
        )  # fmt: skip

    async def push_on(self, so_far: Thinking, string: str, caps: list[int]) -> Thinking:
        """Put `string` where the end mark would be, and have the model write at least one token more."""
        pushed = so_far.inject(string)
        if (room := self.room(pushed)) is not None and room <= 0:
            return replace(so_far, ended="at the context")
        further = await self.think(pushed, caps)
        if further.ended == "by itself" and not further.rounds[-1]:
            token = await self.best_but_an_end(pushed.text)
            further = await self.think(replace(pushed.plus(token, 1), forced=(*so_far.forced, token)), caps)
        return further

    async def best_but_an_end(self, text: str) -> str:
        """Not every server can forbid a token, but each can rank them."""
        ranked, new = await self.once("likeliest", text)
        self.cost["tokens_written" if new else "tokens_saved"] += 1
        for token in ranked:
            special = not token or re.search("<.*>|\ufffd", token)
            begins_a_mark = token.strip() and any(stop.startswith(token.strip()) for stop in self.marks.stops)
            if not special and not begins_a_mark and token not in self.marks.stops:
                return token
        raise UserError("the model stopped again at once, and the server told of no other token")

    async def answer_at_once(self, so_far: Thinking) -> Answer:
        """The model cannot think on in this answer, which ends with its box. A user's own prefix stands."""
        if self.marks.answer_prefix not in ("", OPENED_ANSWER):
            return await self.answer(so_far)
        opened = self.fork()
        opened.marks = replace(self.marks, after_a_cut="", answer_prefix=OPENED_ANSWER)
        opened.setup = replace(self.setup, answer_tokens=min(self.setup.answer_tokens, OPENED_TOKENS))
        answer = await opened.answer(so_far)
        self.tokens_used += opened.tokens_used
        written = re.sub(
            r"^[^\d}]{0,24}?\\boxed\{", "", answer.text.removeprefix(OPENED_ANSWER)
        )  # it began again
        end, inside = read_box("{" + written, 0)
        if inside is not None:
            return Answer(OPENED_ANSWER + written[: end - 1], False, answer.tokens)
        is_bare = not answer.cut_off and "\\boxed" not in written  # it only forgot to close the box
        return answer._replace(text=written) if is_bare else answer

    async def answer(self, so_far: Thinking) -> Answer:
        """The model is left free, as a server leaves it. One that has looped has given no answer."""
        if so_far.ended == "in a loop":
            return Answer("", True)
        text, prefix = self.closed(so_far)
        return await self.answer_to(text, so_far.used + most_tokens(text) - most_tokens(so_far.text), prefix)

    def closed(self, so_far: Thinking) -> tuple[str, str]:
        """The text that asks for the answer, and the part of the answer that it already holds."""
        marks, by_itself = self.marks, so_far.ended == "by itself"
        seen = so_far.in_lines or so_far.rounds[0].startswith("\n")
        in_lines = seen if marks.after_closing is None else bool(marks.after_closing)
        is_empty = len(so_far.rounds) == 1 and not so_far.rounds[0].strip()
        prefix = ("" if by_itself else marks.after_a_cut) + marks.answer_prefix
        # Left alone, the model goes on from its own mark. But a prefix must stand where its answer would.
        as_it_was = by_itself and not prefix
        return marks.close(so_far.text, in_lines and not as_it_was, is_empty) + prefix, prefix

    async def answer_to(self, text: str, used: int, prefix: str = "") -> Answer:
        allowed, context, turns = self.setup.answer_tokens, self.server.context, self.setup.turns
        first = await self.write(text, max(1, min(allowed, context - used)) if context else allowed, turns)
        # `used` may be too many. The server has now counted, and any room that is left is the answer's.
        left = min(allowed, (context or 0) - first.read - 1) - first.written
        if first.stopped or left <= 0 or isinstance(first, Looped):
            return Answer(prefix + first.text, not first.stopped, first.written - first.stopped)
        begun = first.text.rstrip(_HALF_A_LETTER)
        rest = await self.write(text + begun, left, turns)
        return Answer(
            prefix + begun + rest.text, not rest.stopped, first.written + rest.written - rest.stopped
        )
