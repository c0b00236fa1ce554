"""Have a model write: many texts at once, each greedily or at its own temperature.

All texts of a batch stand at the same position, so there is no padding and no mask. One whose prompt is
longer than the others' reads the rest of it a token at a time. Texts that are alike so far share a row of
the cache, so eight samples for one prompt cost little more than one, for as long as the model is sure.
"""

import copy
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import TypeVar

from reasoning.core.device import device_of, tokens_that_fit
from reasoning.core.errors import note
from reasoning.core.signature import agree, fixed_model, fixed_text

import numpy as np
import torch
from model import GPT, Config, KVCache
from torch import Tensor, nn

CLOSE_CALL = 2.0  # a lead in logits, well above the most that bfloat16 was seen to move one (docs/speed.md)
_FLOAT32_CLOSE_CALL = 0.01  # in float32, only the order of additions differs from batch to batch
_ROUND = 40  # new tokens that a cache has room for; the few texts that need more go round again
_WORTH_A_BATCH = 32  # distinct prompts. Fewer share a batch with longer ones
_PASS_TOKENS = {"cpu": 1_000}  # of one pass over whole texts: few enough to stay in a CPU's cache

T = TypeVar("T")


@dataclass(slots=True)
class Text:
    """A prompt, to which `generate` appends."""

    tokens: list[int]
    limit: int  # the length at which it is cut off
    stops: frozenset[int] = frozenset()  # tokens that end it
    temperature: float = 0.0
    seed: int = 0
    doubted: int | None = None  # the place of the first token that won by less than CLOSE_CALL

    @property
    def has_ended(self) -> bool:
        return self.tokens[-1] in self.stops or len(self.tokens) >= self.limit

    def append_choice(self, logits: np.ndarray) -> None:
        if self.temperature:  # with this noise the greatest logit is a fair draw, whatever the batch
            noise = np.random.default_rng([self.seed, len(self.tokens)]).gumbel(size=len(logits))
            logits = logits + self.temperature * noise
        second, best = np.sort(logits)[-2:]
        if best - second < CLOSE_CALL and self.doubted is None:
            self.doubted = len(self.tokens)
        self.tokens.append(int(logits.argmax()))


@torch.inference_mode()
def generate(
    model: GPT, texts: Sequence[Text], draft: GPT | None = None, finished: Callable[[int], object] = bool
) -> None:
    """Take each text on, by at least one token, to a stop or its limit. `finished` is told how many end.

    A `draft` writes first, in bfloat16. The model writes again from the draft's first close call.
    """
    for writer in filter(None, (draft, model)):
        waiting, redone = list(texts), []
        while waiting:
            unfinished = []
            for batch in _batches(waiting, writer):
                with in_its_precision(writer):
                    decode(writer, batch)
                kept = [text for text in batch if writer is model or text.doubted is None]
                redone += [text for text in batch if writer is draft and text.doubted is not None]
                unfinished += [text for text in kept if not text.has_ended]
                finished(sum(text.has_ended for text in kept))
            waiting = unfinished
        for text in (texts := redone):
            del text.tokens[text.doubted :]


def decode(model: GPT, texts: list[Text], cache: KVCache | None = None, mask: Tensor | None = None) -> None:
    """Take one batch on, for as many tokens as the cache has room for.

    A `cache` that is given holds the start of each text, in a row of its own. `mask` is (context, context).
    """
    device, length = device_of(model), min(len(text.tokens) for text in texts)
    if cache is None:
        row_of: dict[tuple[int, ...], int] = {}
        rows = [row_of.setdefault(tuple(text.tokens[:length]), len(row_of)) for text in texts]
        cache = KVCache(len(texts), max(min(text.limit, len(text.tokens) + _ROUND) for text in texts))
    else:
        rows = list(range(len(texts)))

    while texts and length <= cache.capacity:
        start, in_row = cache.length, dict(zip(rows, texts, strict=True))
        tokens = torch.tensor([in_row[row].tokens[start:length] for row in sorted(in_row)], device=device)
        its_mask = {} if mask is None else {"mask": mask[start:length, :length]}
        logits = model(tokens, cache, **its_mask) if can_cache(model.config) else model(tokens)
        last, going = logits[:, -1].float().cpu().numpy(), []
        for text, row in zip(texts, rows, strict=True):
            if len(text.tokens) == length:
                text.append_choice(last[row])
                if text.has_ended:
                    continue
            going.append((text, row))
        texts, rows = [text for text, _ in going], _regroup(cache, [(r, t.tokens[length]) for t, r in going])
        length += 1


def _regroup(cache: KVCache, branches: list[tuple[int, int]]) -> list[int]:
    """Give each distinct pair of a row and a next token one of the first rows, and copy as few as can be."""
    distinct = dict.fromkeys(branches)
    staying = {row: (row, token) for row, token in distinct if row < len(distinct)}
    home = {branch: row for row, branch in staying.items()}
    if moving := [branch for branch in distinct if branch not in home]:
        free = [row for row in range(len(distinct)) if row not in staying]
        cache.copy_rows([row for row, _ in moving], free)
        home.update(zip(moving, free, strict=True))
    return [home[branch] for branch in branches]


def _batches(texts: list[Text], model: GPT) -> Iterator[list[Text]]:
    """Of like lengths, and as large as fit. A hook may treat a token that is read unlike one that is new."""
    room, least = tokens_that_fit(model), 1 if has_hooks(model) else _WORTH_A_BATCH
    batch, distinct = list[Text](), 0
    for text in sorted(texts, key=lambda text: (len(text.tokens), text.tokens)):
        is_longer = distinct >= least and len(text.tokens) > len(batch[-1].tokens)
        if is_longer or (batch and (len(batch) + 1) * (len(text.tokens) + _ROUND) > room):
            yield batch
            batch, distinct = [], 0
        distinct += not batch or text.tokens != batch[-1].tokens
        batch.append(text)
    yield batch


def greedy(
    model: GPT,
    prompts: Sequence[Sequence[int]],
    end: int,
    most: int | None = None,
    draft: GPT | None = None,
    finished: Callable[[int], object] = bool,
) -> list[list[int]]:
    """What follows each prompt, up to and with the `end` token, `most` tokens or a full context."""
    context = model.config.context
    if not all(0 < len(prompt) < context for prompt in prompts):
        raise ValueError(f"a prompt must have from 1 to {context - 1} tokens")
    texts = [Text([*each], min(context, len(each) + (most or context)), frozenset([end])) for each in prompts]
    generate(model, texts, draft, finished)
    return [text.tokens[len(prompt) :] for text, prompt in zip(texts, prompts, strict=True)]


@torch.inference_mode()
def would_write(
    model: GPT,
    prompts: Sequence[list[int]],
    guesses: Sequence[list[int]],
    draft: GPT | None = None,
    spare: float = 0.0,
) -> list[bool]:
    """For each guess, whether each of its tokens is the model's clear first choice after those before it.

    Greedy decoding would then write just that. One pass shows it, in half the time that writing takes.
    Each choice must be clear with a lead of `spare` logits to spare.
    """
    sure = [False] * len(prompts)
    if has_hooks(model) or not can_cache(model.config):  # then a pass over a text may be unlike writing it
        return sure
    reader, margin = (draft, CLOSE_CALL) if draft else (model, _FLOAT32_CLOSE_CALL)
    device, by_shape = device_of(model), defaultdict(list)
    for at, (prompt, guess) in enumerate(zip(prompts, guesses, strict=True)):
        if len(prompt) + len(guess) <= model.config.context:
            by_shape[len(prompt) + len(guess), len(guess)].append(at)

    room = _PASS_TOKENS.get(device.type) or tokens_that_fit(model)
    for (length, guessed), places in by_shape.items():
        for batch in in_parts(places, room // length):
            texts = torch.tensor([prompts[at] + guesses[at] for at in batch], device=device)
            with in_its_precision(reader):
                best = reader(texts[:, :-1])[:, -guessed:].float().topk(2)  # (batch, guessed, 2)
            is_clear = best.values[..., 0] - best.values[..., 1] >= margin + spare
            agreed = ((best.indices[..., 0] == texts[:, -guessed:]) & is_clear).all(1)
            for at, verdict in zip(batch, agreed.tolist(), strict=True):
                sure[at] = verdict
    return sure


def in_parts(items: list[T], most: int) -> Iterator[list[T]]:
    """As few parts as hold `most` each, and of even size."""
    parts = -(-len(items) // max(1, most))
    for part in range(parts):
        yield items[part * len(items) // parts : (part + 1) * len(items) // parts]


def draft_of(model: GPT, precision: str) -> GPT | None:
    """A copy whose matrices are rounded to bfloat16 once. Its passes would hide from the model's hooks."""
    if precision != "bfloat16" or has_hooks(model):
        return None
    rounded = {
        id(weights): nn.Parameter(weights.detach().bfloat16(), requires_grad=False)
        for layer in model.modules()
        if isinstance(layer, nn.Linear)
        for weights in layer.parameters()
    }
    return copy.deepcopy(model, rounded)


def in_its_precision(model: GPT) -> torch.autocast:
    is_draft = any(weights.dtype == torch.bfloat16 for weights in model.parameters())
    return torch.autocast(device_of(model).type, torch.bfloat16, enabled=is_draft)


def has_hooks(model: GPT) -> bool:
    """Hooks on all modules at once do not count: profilers set those, and must see the work as it is done."""
    return any(module._forward_hooks or module._forward_pre_hooks for module in model.modules())


@cache
@torch.inference_mode()
@torch.autocast("cpu", enabled=False)
def can_cache(config: Config) -> bool:
    """Whether model.py gives the same logits through its cache as without. An edit may well forget it."""
    model, text, cache = fixed_model(config), fixed_text(config)[:, :8], KVCache(1, 8)
    try:
        pieces = [model(piece, cache) for piece in text.split([5, 1, 1, 1], dim=1)]
        if agree(model(text), torch.cat(pieces, dim=1)):
            return True
    except RuntimeError:  # some shapes fit only where all tokens are read at once
        pass
    note("model.py gives other logits with its cache than without, so it writes without, and slowly")
    return False
