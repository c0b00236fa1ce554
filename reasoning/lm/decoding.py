"""Greedy decoding of many prompts at once."""

from collections.abc import Callable, Iterator, Sequence
from itertools import groupby

import torch
from torch import Tensor

from model import GPT, KVCache
from reasoning.lm.packing import Packed, packed_logits

ROUND = 40  # new tokens that a cache has room for; the few texts that need more go round again
CACHE_TOKENS = {"cpu": 16_000, "mps": 16_000, "cuda": 200_000}  # at 18 kB each, this bounds memory


@torch.inference_mode()
def generate(
    model: GPT,
    prompts: Sequence[Sequence[int]],
    end: int,
    finished: Callable[[int], object] = lambda count: None,
) -> list[list[int]]:
    """What follows each prompt, up to and with the token `end`, or until the context is full."""
    device, context = model.head.weight.device, model.config.context
    texts = [list(prompt) for prompt in prompts]
    if not all(0 < len(text) < context for text in texts):
        raise ValueError(f"a prompt must have from 1 to {context - 1} tokens")

    waiting = texts
    while waiting:
        unfinished = []
        for batch in batches(waiting, CACHE_TOKENS[device.type]):
            extend(model, batch, end, min(ROUND, context - len(batch[0])))
            again = [text for text in batch if text[-1] != end and len(text) < context]
            finished(len(batch) - len(again))
            unfinished += again
        waiting = unfinished
    return [text[len(prompt) :] for text, prompt in zip(texts, prompts, strict=True)]


def batches(texts: list[list[int]], cache_tokens: int) -> Iterator[list[list[int]]]:
    """Texts of one length need no padding. Sorted, those that share a prefix stand together."""
    for length, same in groupby(sorted(texts, key=lambda text: (len(text), text)), key=len):
        group = list(same)
        parts = -(-len(group) * (length + ROUND) // cache_tokens)
        for part in range(parts):
            yield group[part * len(group) // parts : (part + 1) * len(group) // parts]


def extend(model: GPT, texts: list[list[int]], end: int, most: int) -> None:
    """Append up to `most` tokens to each of these texts of one length."""
    prompts = torch.tensor(texts, device=model.head.weight.device)
    cache = KVCache(model.config, len(texts), prompts.size(1) + most, prompts.device)
    logits = packed_logits(model, share_prefixes(prompts), cache=cache)

    texts = list(texts)  # those still being written, in the order of the cache's rows
    for written in range(1, most + 1):
        for text, token in zip(texts, logits.argmax(-1).tolist(), strict=True):
            text.append(token)
        drop_ended(texts, cache, end)
        if not texts or written == most:
            return
        logits = model(prompts.new_tensor([text[-1:] for text in texts]), cache)[:, 0]


def share_prefixes(tokens: Tensor) -> Packed:
    """Compute a cell only where its row has parted from the row above; want each row's last."""
    new = torch.ones_like(tokens, dtype=torch.bool)  # (rows, time)
    new[1:] = (tokens[1:] != tokens[:-1]).cumsum(1) > 0
    place = new.flatten().cumsum(0).view_as(new) - 1
    source = (place * new).cpu().cummax(0).values.to(tokens.device)  # the nearest new cell above
    return Packed(tokens, new.flatten().nonzero()[:, 0], source.flatten(), source[:, -1])


def drop_ended(texts: list[list[int]], cache: KVCache, end: int) -> None:
    """Fill the place of each text that has ended with one from the back, so that few rows are copied."""
    going = [row for row, text in enumerate(texts) if text[-1] != end]
    gaps = [row for row, text in enumerate(texts[: len(going)]) if text[-1] == end]
    if gaps:
        movers = going[-len(gaps) :]
        cache.move(movers, gaps)
        for gap, mover in zip(gaps, movers, strict=True):
            texts[gap] = texts[mover]
    del texts[len(going) :]
