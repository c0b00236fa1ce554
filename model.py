"""A small GPT. Nothing in this file knows about addition.

model = GPT(Config(vocab_size=20))
logits = model(tokens)                  # (batch, time) -> (batch, time, vocab_size)
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F


@dataclass(frozen=True)
class Config:
    """The shape of the model. With 20 tokens the defaults give 10,754,324 parameters."""

    vocab_size: int
    context: int = 256
    layers: int = 6
    heads: int = 6
    width: int = 384
    dropout: float = 0.0

    @property
    def head_size(self) -> int:
        return self.width // self.heads


class KVCache:
    """The keys and values of the tokens read so far, so that each token is read only once."""

    def __init__(self, config: Config, batch: int, capacity: int, device: torch.device) -> None:
        shape = (config.layers, batch, config.heads, capacity, config.head_size)
        self.keys = torch.empty(shape, device=device)
        self.values = torch.empty(shape, device=device)
        self.length = 0

    def extend(self, layer: int, keys: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
        """Store one layer's new keys and values, and return them behind the old ones."""
        batch, end = len(keys), self.length + keys.size(2)
        self.keys[layer, :batch, :, self.length : end] = keys
        self.values[layer, :batch, :, self.length : end] = values
        return self.keys[layer, :batch, :, :end], self.values[layer, :batch, :, :end]

    def move(self, rows: list[int], to: list[int]) -> None:
        """Copy rows over others. A smaller batch uses the first rows."""
        for stored in (self.keys, self.values):
            stored[:, to, :, : self.length] = stored[:, rows, :, : self.length]


class Block(nn.Module):
    """One layer: attention moves information between positions, then each position digests it."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.config = config
        self.attention_norm = nn.LayerNorm(config.width)
        self.qkv = nn.Linear(config.width, 3 * config.width, bias=False)
        self.attention_out = nn.Linear(config.width, config.width)
        self.feed_norm = nn.LayerNorm(config.width)
        self.feed_in = nn.Linear(config.width, 4 * config.width)
        self.feed_out = nn.Linear(4 * config.width, config.width)
        self.dropout = nn.Dropout(config.dropout)

    def forward(self, x: Tensor, cache: KVCache | None = None, layer: int = 0) -> Tensor:
        return self.digest(x, self.attend(self.project(x), cache, layer))

    def project(self, x: Tensor) -> Tensor:
        """Each position's query, key and value: (..., width) -> (..., 3 * width)."""
        return self.qkv(self.attention_norm(x))

    @torch.autocast("cpu", enabled=False)  # there, attention takes several times as long in bfloat16
    def attend(self, qkv: Tensor, cache: KVCache | None = None, layer: int = 0) -> Tensor:
        """Let each position read those up to it: (batch, time, 3 * width) -> (batch, time, width).

        This is the only step in which positions meet.
        """
        qkv = (qkv.float() if qkv.is_cpu else qkv).unflatten(2, (3, self.config.heads, -1))
        q, k, v = (t.transpose(1, 2) for t in qkv.unbind(2))  # each (batch, heads, time, head_size)
        if cache is not None:
            k, v = cache.extend(layer, k, v)

        new, past = q.size(2), k.size(2) - q.size(2)
        if past and new == 1:  # for one query, the plain formula is quicker than torch's kernel
            read = (q @ k.mT / self.config.head_size**0.5).softmax(-1) @ v
        else:  # after a cache, `is_causal` would line the queries up with the oldest keys
            mask = q.new_ones(new, past + new, dtype=torch.bool).tril(past) if past else None
            dropout = self.config.dropout if self.training else 0.0
            read = F.scaled_dot_product_attention(q, k, v, mask, dropout, is_causal=not past)
        return read.transpose(1, 2).flatten(2)

    def digest(self, x: Tensor, read: Tensor) -> Tensor:
        """Add what attention read to each position, and pass that through the feed-forward layer."""
        x = x + self.dropout(self.attention_out(read))
        # llama.cpp's gpt2 has only this GELU, and the model served must be the model measured.
        hidden = F.gelu(self.feed_in(self.feed_norm(x)), approximate="tanh")
        return x + self.dropout(self.feed_out(hidden))


class GPT(nn.Module):
    """A pre-norm transformer with learned positions and an untied output head."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.config = config
        self.token_embedding = nn.Embedding(config.vocab_size, config.width)
        self.position_embedding = nn.Embedding(config.context, config.width)
        self.blocks = nn.ModuleList(Block(config) for _ in range(config.layers))
        self.final_norm = nn.LayerNorm(config.width)
        self.head = nn.Linear(config.width, config.vocab_size)

    def forward(self, tokens: Tensor, cache: KVCache | None = None) -> Tensor:
        """The logits of the token after each of `tokens`, which follow whatever is in `cache`."""
        start = 0 if cache is None else cache.length
        end = start + tokens.size(1)
        if end > self.config.context:
            raise ValueError(f"{end} tokens do not fit a context of {self.config.context}")

        x = self.embed(tokens, torch.arange(start, end, device=tokens.device))
        for layer, block in enumerate(self.blocks):
            x = block(x, cache, layer)  # (batch, time, width)
        if cache is not None:
            cache.length = end
        return self.predict(x)

    def layers(self) -> list[Block]:
        return [block for block in self.blocks if isinstance(block, Block)]

    def embed(self, tokens: Tensor, positions: Tensor) -> Tensor:
        return self.token_embedding(tokens) + self.position_embedding(positions)

    def predict(self, x: Tensor) -> Tensor:
        return self.head(self.final_norm(x))
