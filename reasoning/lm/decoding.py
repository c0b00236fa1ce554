"""Greedy decoding of many prompts at once."""

import copy
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

import torch
from torch import Tensor, nn

from model import GPT, KVCache
from reasoning.lm.packing import Packed, packed_logits

ROUND = 40  # new tokens that a cache has room for; the few texts that need more go round again
CACHE_TOKENS = {"cpu": 16_000, "mps": 16_000, "cuda": 400_000}  # at 18 kB each, this bounds memory
CLOSE_CALL = 0.5  # a lead in logits that bfloat16's rounding cannot have made; docs/speed.md measures that


@dataclass(slots=True)
class Text:
    tokens: list[int]
    doubted: int | None = None  # the place of the first token that won by less than CLOSE_CALL


class Decoder:
    """Writes what the model writes in float32. In bfloat16 it drafts, and redoes each close call."""

    def __init__(self, model: GPT, end: int, precision: str = "float32") -> None:
        self.model, self.end = model, end
        self.draft = in_bfloat16(model) if precision == "bfloat16" else None

    @torch.inference_mode()
    def generate(
        self, prompts: Sequence[Sequence[int]], finished: Callable[[int], object] = lambda count: None
    ) -> list[list[int]]:
        """What follows each prompt, up to and with the end token, or until the context is full."""
        context, device = self.model.config.context, self.model.head.weight.device
        if not all(0 < len(prompt) < context for prompt in prompts):
            raise ValueError(f"a prompt must have from 1 to {context - 1} tokens")
        texts = {prompt: Text(list(prompt)) for prompt in map(tuple, prompts)}
        finished(len(prompts) - len(texts))

        waiting = list(texts.values())
        if self.draft:
            with torch.autocast(device.type, torch.bfloat16):
                self._write(self.draft, waiting, finished)
            waiting = [text for text in waiting if text.doubted is not None]
            for text in waiting:
                del text.tokens[text.doubted :]
        self._write(self.model, waiting, finished)
        return [texts[tuple(prompt)].tokens[len(prompt) :] for prompt in prompts]

    def _write(self, model: GPT, waiting: list[Text], finished: Callable[[int], object]) -> None:
        """Take each text to its end; a draft is not taken on past a round in which it was doubted."""
        context, device = model.config.context, model.head.weight.device
        while waiting:
            unfinished: list[Text] = []
            for batch in batches(waiting, CACHE_TOKENS[device.type]):
                extend(model, batch, self.end, min(ROUND, context - len(batch[0].tokens)))
                kept = [text for text in batch if model is self.model or text.doubted is None]
                again = [text for text in kept if text.tokens[-1] != self.end and len(text.tokens) < context]
                finished(len(kept) - len(again))
                unfinished += again
            waiting = unfinished


def in_bfloat16(model: GPT) -> GPT:
    """A copy whose matrices are rounded once, so that autocast need not round them at every token."""
    draft = copy.deepcopy(model)
    for layer in draft.modules():
        if isinstance(layer, nn.Linear):
            layer.bfloat16()
    return draft


def batches(texts: list[Text], cache_tokens: int) -> Iterator[list[Text]]:
    """Texts of one length need no padding. Sorted, those that share a prefix stand together."""
    in_order = sorted(texts, key=lambda text: (len(text.tokens), text.tokens))
    for length, same in groupby(in_order, key=lambda text: len(text.tokens)):
        group = list(same)
        parts = -(-len(group) * (length + ROUND) // cache_tokens)
        for part in range(parts):
            yield group[part * len(group) // parts : (part + 1) * len(group) // parts]


def extend(model: GPT, texts: list[Text], end: int, most: int) -> None:
    """Append up to `most` tokens to each of these texts of one length."""
    like = model.head.weight
    prompts = torch.tensor([text.tokens for text in texts], device=like.device)
    cache = KVCache(model.config, len(texts), prompts.size(1) + most, like)
    logits = packed_logits(model, share_prefixes(prompts), cache=cache)

    texts = list(texts)  # those still being written, in the order of the cache's rows
    for written in range(1, most + 1):
        best, second = logits.topk(2).values.unbind(-1)
        choices = zip(texts, logits.argmax(-1).tolist(), (best - second).tolist(), strict=True)
        for text, token, lead in choices:
            if lead < CLOSE_CALL and text.doubted is None:
                text.doubted = len(text.tokens)
            text.tokens.append(token)
        drop_ended(texts, cache, end)
        if not texts or written == most:
            return
        logits = model(prompts.new_tensor([text.tokens[-1:] for text in texts]), cache)[:, 0]


def share_prefixes(tokens: Tensor) -> Packed:
    """Compute a cell only where its row has parted from the row above; want each row's last."""
    new = torch.ones_like(tokens, dtype=torch.bool)  # (rows, time)
    new[1:] = (tokens[1:] != tokens[:-1]).cumsum(1) > 0
    place = new.flatten().cumsum(0).view_as(new) - 1
    source = (place * new).cpu().cummax(0).values.to(tokens.device)  # the nearest new cell above
    return Packed(tokens, new.flatten().nonzero()[:, 0], source.flatten(), source[:, -1])


def drop_ended(texts: list[Text], cache: KVCache, end: int) -> None:
    """Fill the place of each text that has ended with one from the back, so that few rows are copied."""
    going = [row for row, text in enumerate(texts) if text.tokens[-1] != end]
    gaps = [row for row, text in enumerate(texts[: len(going)]) if text.tokens[-1] == end]
    if gaps:
        movers = going[-len(gaps) :]
        cache.move(movers, gaps)
        for gap, mover in zip(gaps, movers, strict=True):
            texts[gap] = texts[mover]
    del texts[len(going) :]
