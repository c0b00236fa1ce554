"""A checkpoint as a server, in this process."""

from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Self

from reasoning.core.device import device_of, pick_precision
from reasoning.core.errors import UnknownToken, UserError
from reasoning.core.generate import Text, draft_of, generate, greedy, would_write
from reasoning.core.runs import Run
from reasoning.core.terminal import progress_bar
from reasoning.core.tokenizer import NO_END, Tokenizer
from reasoning.served.server import RANKED, Completion, Option, Request, Server
from reasoning.tasks.task import question

import torch
from model import GPT
from torch import Tensor

LULL = 0.03  # seconds without a new request, after which those that wait are written together
_TRIAL = 16  # guesses. If most of the first are wrong, checking the rest would only add to the time


class LocalModel(Server):
    def __init__(
        self, model: GPT, tokenizer: Tokenizer, precision: str = "auto", most: int | None = None
    ) -> None:
        self.model, self.tokenizer, self.device = model, tokenizer, device_of(model)
        self.draft = draft_of(model, pick_precision(self.device, precision))
        self.name, self.identity = "checkpoint", {"back_end": "checkpoint"}
        self.context, self.most = model.config.context, most or model.config.context
        self.vocabulary = tokenizer.tokens
        self.end = "" if tokenizer.end == NO_END else tokenizer.tokens[tokenizer.end]
        self._waiting: SimpleQueue[tuple[Text, Future[None]]] = SimpleQueue()
        self._worker = ThreadPoolExecutor(1)  # torch keeps threads and kernels for each thread that calls it

    @classmethod
    def of(cls, run: Run, precision: str = "auto", most: int | None = None) -> Self:
        local = cls(run.model, run.tokenizer, precision, most)
        local.name, local.identity = run.label, local.identity | {"model": run.name, **run.provenance()}
        return local

    def prompt_for(self, message: str) -> str:
        return f"<q>{message}</q>"

    def complete(self, request: Request) -> Completion:
        tokenizer, prompt = self.tokenizer, self.encode(request.text)
        stops = frozenset(
            n for n, token in enumerate(tokenizer.tokens) if token in (*request.stops, self.end)
        )
        limit = min(self.model.config.context, len(prompt) + request.most)
        text = Text(list(prompt), limit, stops, request.temperature, request.seed)
        self._waiting.put((text, done := Future[None]()))
        self._worker.submit(self._write_all_waiting)
        done.result()

        written = text.tokens[len(prompt) :]
        self.count_tokens(len(written))
        stopped = written[-1] in stops
        return Completion(
            tokenizer.decode(written[: len(written) - stopped]), len(prompt), len(written), stopped
        )

    def _write_all_waiting(self) -> None:
        """Every request asks for this, and most find that an earlier call has done their work."""
        batch = []
        with suppress(Empty):
            batch.append(self._waiting.get_nowait())
            while True:
                batch.append(self._waiting.get(timeout=LULL))
        try:
            generate(self.model, [text for text, _ in batch], self.draft)
        except Exception as error:  # it belongs to those who wait
            for _, done in batch:
                done.set_exception(error)
        else:
            for _, done in batch:
                done.set_result(None)

    def next_tokens(self, text: str) -> list[Option]:
        return self._options(self._worker.submit(self._odds, self.encode(text)).result()[-1], RANKED)

    def continue_texts(self, texts: Sequence[str], label: str | None = None) -> list[str]:
        prompts, end = [*map(self.encode, texts)], self.tokenizer.end
        if label is None:
            return [*map(self.tokenizer.decode, greedy(self.model, prompts, end, self.most, self.draft))]
        with progress_bar(len(texts), 0, "text", label) as bar:
            written = greedy(self.model, prompts, end, self.most, self.draft, bar.update)
        return [*map(self.tokenizer.decode, written)]

    def would_write(self, texts: Sequence[str], guesses: Sequence[str], spare: float = 0.0) -> list[bool]:
        """True where `continue_texts` is sure to give the guess. That is quicker to find than to write it."""
        sure: list[bool] = []
        with suppress(UnknownToken):
            prompts, guessed = [*map(self.encode, texts)], [*map(self.tokenizer.encode, guesses)]
            end = self.tokenizer.end
            if all(each.count(end) == 1 and each[-1] == end and len(each) <= self.most for each in guessed):
                sure = would_write(self.model, prompts[:_TRIAL], guessed[:_TRIAL], self.draft, spare)
            if 2 * sum(sure) > len(sure):
                sure += would_write(self.model, prompts[_TRIAL:], guessed[_TRIAL:], self.draft, spare)
        return sure + [False] * (len(texts) - len(sure))

    def weigh(self, text: str, rivals: int) -> list[list[Option]]:
        prompt = self.encode(text)
        [written] = greedy(self.model, [prompt], self.tokenizer.end, self.most)
        odds = self._odds(prompt + written[:-1])[len(prompt) - 1 :]
        return [self._options(each, rivals + 1, chosen) for chosen, each in zip(written, odds, strict=True)]

    def encode(self, text: str) -> list[int]:
        tokens = self.tokenizer.encode(text)
        if len(tokens) >= self.model.config.context:
            raise UserError(f"a text of {len(tokens)} tokens fills the model's context; shorten it")
        return tokens

    @torch.inference_mode()
    def _odds(self, tokens: list[int]) -> Tensor:
        return self.model(torch.tensor([tokens], device=self.device))[0].softmax(-1)  # (time, vocab)

    def _options(self, odds: Tensor, count: int, chosen: int | None = None) -> list[Option]:
        listed, tokenizer = odds.tolist(), self.tokenizer
        ranked = sorted(range(len(listed)), key=lambda token: (token != chosen, -listed[token]))[:count]
        return [Option(tokenizer.tokens[token], listed[token], token == tokenizer.end) for token in ranked]


def require_plain_questions(run: Run) -> None:
    """A server is sent questions as people type them, and its answers are read as they stand."""
    example = run.task.example
    if run.variant.question(example) != question(example) or run.variant.read("12") != "12":
        raise UserError(f"run {run.name} needs its sums laid out; measure it with eval_adder.py")
