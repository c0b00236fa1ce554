"""A model's weights before training. They depend on the seed and the recipe, never on the text.

A part that an edit adds to model.py keeps the weights that torch gives it.
"""

from collections.abc import Sequence

from reasoning.core.plans import Start

import torch
from model import GPT, Config
from torch import Tensor, nn
from torch.nn import functional as F

LOOK_BACK_SPAN = 64  # positions; far fewer than the width, so that each can be told from the rest


@torch.no_grad()
def new_model(config: Config, start: Start, seed: int) -> GPT:
    torch.manual_seed(seed)
    model, rng = GPT(config), torch.Generator().manual_seed(seed)
    deviations = {
        "token_embedding": start.tokens,
        "position_embedding": start.positions,
        "qkv": start.qkv,
        "attention_out": start.outputs,
        "feed_in": start.feed_in,
        "feed_out": start.outputs,
        "head": start.head,
    }
    # The blocks come last, so that a deeper model begins as a shallower one does.
    for name, part in sorted(model.named_modules(), key=lambda each: each[0].startswith("blocks.")):
        kind = name.rpartition(".")[2]
        if kind in deviations and isinstance(part, nn.Linear | nn.Embedding):
            part.weight.normal_(0, deviations[kind], generator=rng)
            if isinstance(part, nn.Linear) and part.bias is not None:
                part.bias.fill_(start.feed_in_bias if kind == "feed_in" else 0.0)

    weights = dict(model.named_parameters())
    shapes = {
        "token_embedding.weight": (config.vocab_size, config.width),
        "position_embedding.weight": (config.context, config.width),
        "blocks.0.qkv.weight": (3 * config.width, config.width),
    }
    if start.look_back and all(name in weights and weights[name].shape == shapes[name] for name in shapes):
        tokens, positions, qkv = (weights[name] for name in shapes)
        aim = lay_waves if start.waves else aim_heads_back
        aim(tokens, positions, qkv.view(3, config.heads, config.head_size, config.width), start, rng)
        needed = ("blocks.0.attention_out.weight", "blocks.1.attention_out.weight", "head.weight")
        has_its_parts = all(name in weights for name in needed) and config.heads > 2
        if start.look_up and has_its_parts and weights.get("blocks.1.qkv.weight", tokens).shape == qkv.shape:
            plant_look_up(model, start.look_up)
    return model


def aim_heads_back(
    tokens: Tensor, positions: Tensor, qkv: Tensor, start: Start, rng: torch.Generator
) -> None:
    """Have the first layer's heads look 1, 2, 3... places back, whatever the tokens there.

    Each position gets a random label. A key holds its own position's label, and a query the label
    of the position that it should find. Any text is easier to learn once neighbours can be seen.
    """
    (queries, keys, _), (heads, size, width) = qkv, qkv.shape[1:]
    span = min(LOOK_BACK_SPAN, len(positions), width // 2)
    after_norm = torch.cat([positions[:span], tokens]) / (start.tokens**2 + start.positions**2) ** 0.5
    which_position = torch.linalg.pinv(after_norm)[:, :span]  # (width, span): blind to the token

    length = (start.look_back * size**0.5) ** 0.5  # so that a match scores `look_back`
    for head in range(heads):
        back = head + 1
        labels = length * F.normalize(torch.randn(back + span, size, generator=rng))
        queries[head] += (which_position @ labels[:span]).T
        keys[head] += (which_position @ labels[back:]).T


def lay_waves(tokens: Tensor, positions: Tensor, qkv: Tensor, start: Start, rng: torch.Generator) -> None:
    """Give positions sine waves in their first dimensions, and aim the first layer's heads back by them.

    A step back turns each wave by a fixed angle, wherever it is taken. So a head that learns to look
    nine places back at one position has learnt it for all. The embeddings are trained like any other.
    """
    (queries, keys, _), (heads, size, _) = qkv, qkv.shape[1:]
    waves = size // 2
    speeds = torch.pi * ((torch.arange(waves) + torch.rand(waves, generator=rng)) / waves) ** 1.5
    angles = torch.arange(len(positions))[:, None] * speeds  # (context, waves)
    positions[:, :size] = start.waves * torch.cat([angles.cos(), angles.sin()], 1)
    tokens[:, :size] = 0

    spread = (positions[0] + tokens).std()  # the norm divides by this
    gain = (start.look_back * size**0.5 / waves) ** 0.5 * spread / start.waves
    for head in range(heads):
        cos, sin = angles[head + 1].cos().diag(), angles[head + 1].sin().diag()
        queries[head, :, :size] += gain * torch.cat([torch.cat([cos, sin], 1), torch.cat([-sin, cos], 1)])
        keys[head, :, :size] += gain * torch.eye(size)


def plant_look_up(model: GPT, sharpness: float) -> None:
    """Start with a faint guess that the next token is one that stood near the last few tokens before.

    To find `c>f` in a table, two layers must change together, and neither has a gradient until the other
    has. With one look-up in a text, training can wait for that without end. This guess knows nothing of any
    task, and only gives both layers a gradient.

    The width is cut into slices of a head's size. The first has the waves, and the second the token itself.
    The first layer copies into the others the tokens that stand 1, 2, 3... places back.
    """
    heads, size = model.config.heads, model.config.head_size
    tokens, positions, head = (
        part.weight.view(-1, heads, size)
        for part in (model.token_embedding, model.position_embedding, model.head)
    )
    positions[:, 1:] *= 0.3
    tokens[:, 2:] *= 0.3
    tokens[:, 1] = F.normalize(tokens[:, 1]) * size**0.5 / 2
    head[:, 1] += tokens[:, 1] * 4 / size

    # Each is (head, size, slice, size), and each output matrix is (slice, size, head, size).
    (_, _, copied), (queries, keys, values) = (
        model.get_parameter(f"blocks.{n}.qkv.weight").view(3, heads, size, heads, size) for n in (0, 1)
    )
    first_out, second_out = (
        model.get_parameter(f"blocks.{n}.attention_out.weight").view(heads, size, heads, size) for n in (0, 1)
    )
    same, match = torch.eye(size), torch.eye(size) * sharpness * (16 / size) ** 0.25
    for back in range(heads - 2):
        copied[back, :, 1] += same
        first_out[2 + back, :, back] += 0.3 * same
        queries[back, :, 1:] += match[:, None]  # any of the last few tokens...
        keys[back, :, 2 + back] += match  # ...is sought so many places before another,
        values[back, :, 1] += 0.5 * same  # which is then made likelier
        second_out[1, :, back] += 0.8 * same


@torch.no_grad()
def inherit(model: GPT, tokens: Sequence[str], parent: GPT, parents_tokens: Sequence[str]) -> None:
    """Give `model` the weights of `parent`. A token that the parent lacks keeps its initial weights."""
    shared = [token for token in tokens if token in parents_tokens]
    ours, theirs = ([each.index(token) for token in shared] for each in (tokens, parents_tokens))
    for name, weights in model.named_parameters():
        if name.startswith(("token_embedding.", "head.")):  # these have a row for each token
            weights[ours] = parent.get_parameter(name)[theirs]
        else:
            weights.copy_(parent.get_parameter(name))
