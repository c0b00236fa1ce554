"""A transformers model as a server, in this process.

Requests join the running batch as they come, and leave it as they end. The keys and values of finished texts
are kept, so a request reads only the tokens that no earlier one began with.
"""

import inspect
import os
import random
import re
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from queue import Empty, SimpleQueue
from threading import Lock, Thread, main_thread
from typing import Any

from reasoning.core.device import pick_device
from reasoning.core.errors import UnknownToken, UserError
from reasoning.served.marks import up_to_any
from reasoning.served.server import RANKED, Completion, Option, Request, Server

import numpy as np
import torch
from jinja2 import TemplateError
from torch import Tensor

_LULL = 0.03  # seconds without a new request, after which an idle model begins on those that wait
_PASS_TOKENS = 4096  # that are read in one pass, unless one prompt has more
_PASS_COST = 16  # tokens that take as long as the fixed cost of a pass
_KEPT_TEXTS, _KEPT_BYTES = 256, 2**30  # with CUDA, a quarter of the free memory in place of those bytes


@dataclass(eq=False)
class Text:
    request: Request
    tokens: list[int]
    read: int  # how many of them are the prompt
    limit: int
    past: Sequence[Tensor] = ()  # each layer's keys and then its values, each (heads, time, head size)
    known: int = 0  # how many tokens they are right for
    is_ranked: bool = False  # whether its rivals for the next token are wanted
    ranked: list[tuple[int, float]] = field(default_factory=list)
    done: Future[bool] = field(default_factory=Future)  # whether it stopped by itself


class Batch:
    """Texts that are padded on the left. The model has yet to read the last `unread` tokens of each."""

    def __init__(self, texts: list[Text], cache: Any) -> None:
        self.texts, self.cache, self.width = texts, cache, max(len(text.tokens) for text in texts)
        self.unread = max(len(text.tokens) - text.known for text in texts)
        held = self.width - self.unread
        parts = [
            part.new_zeros(len(texts), part.size(0), held, part.size(2))
            for part in (max(texts, key=lambda text: text.known).past if held else ())
        ]
        for row, text in enumerate(texts):
            if (own := len(text.tokens) - self.unread) > 0:
                for whole, part in zip(parts, text.past, strict=True):
                    whole[row, :, -own:] = part[:, :own]
            text.past = ()
        for layer in range(len(parts) // 2):
            cache.update(parts.pop(0), parts.pop(0), layer)

    def inputs(self, device: torch.device) -> dict[str, Tensor]:
        padded = [([0] * self.unread + text.tokens[-self.unread :])[-self.unread :] for text in self.texts]
        lengths = torch.tensor([[len(text.tokens)] for text in self.texts], device=device)
        positions = torch.arange(self.width, device=device) - (self.width - lengths)  # (texts, width)
        return {
            "input_ids": torch.tensor(padded, device=device),
            "attention_mask": (positions >= 0).long(),
            "position_ids": positions[:, -self.unread :].clamp(min=0),
        }

    def hand_back(self, row: int) -> Text:
        """Give a text its own keys and values."""
        text = self.texts[row]
        parts = (part for layer in self.cache.layers for part in (layer.keys, layer.values))
        text.known = len(text.tokens) - 1
        text.past = [part[row, :, -text.known :].clone() for part in parts]
        return text


class HuggingFaceModel(Server):
    def __init__(self, name: str, device: str = "auto", precision: str = "auto") -> None:
        """`name` is a folder, or a model on the hub."""
        self.device = pick_device(device)
        own = "float32" if self.device.type == "cpu" else "auto"  # which is the precision of its files
        self.tokenizer, model = load(name, own if precision == "auto" else precision)
        self.model, config = model.to(self.device).eval(), model.config.get_text_config()
        self.name = Path(name).resolve().name if Path(name).is_dir() else name
        self.context = getattr(config, "max_position_embeddings", None) or getattr(
            config, "max_seq_len", None
        )
        self.vocabulary = self.tokenizer.convert_ids_to_tokens(range(len(self.tokenizer)))
        is_plain = [bool(re.fullmatch("[!-~]", str(token))) for token in self.vocabulary]
        self.plain = [is_plain.index(True)] if any(is_plain) else []
        self.end = self.tokenizer.eos_token or self.end
        self.ends = {self.tokenizer.eos_token_id, *np.ravel(model.generation_config.eos_token_id).tolist()}
        self.template = str(self.tokenizer.chat_template or "")
        self.quantisation = str(model.dtype).removeprefix("torch.")
        self.identity = {"back_end": "hf", "model": self.name, "precision": self.quantisation}
        if exported := getattr(config, "tiny_adder", None):
            self.identity["checkpoint"] = exported["checkpoint"]
        self.facts = {"parameters": model.num_parameters()}

        self.takes = inspect.signature(model.forward).parameters.keys()
        self.cache_name = "cache" if "cache" in self.takes else "past_key_values"  # by the version
        if self.cache_name not in self.takes:
            raise UserError(f"{name} has no cache of keys and values; serve it with vLLM, and give --openai")
        # A layer with a recurrent state cannot go back to a prefix, so such a model shares nothing.
        with torch.inference_mode():
            trial = model(torch.zeros(1, 2, dtype=torch.long, device=self.device), use_cache=True)
        layers, rope = trial[self.cache_name].layers, getattr(config, "rope_parameters", None) or {}
        self.has_attention = any(getattr(layer, "keys", None) is not None for layer in layers)
        # Phi's positions change their scale with the longest text of a pass, so each text must be alone.
        self.rescales_after = rope.get("rope_type") == "longrope" and rope["original_max_position_embeddings"]
        kinds = {type(layer).__name__ for layer in layers}
        self.can_share = kinds <= {"DynamicLayer", "DynamicSlidingWindowLayer"} and not self.rescales_after
        self.room = (
            torch.cuda.mem_get_info(self.device)[0] // 4 if self.device.type == "cuda" else _KEPT_BYTES
        )
        self.kept: list[tuple[np.ndarray, Sequence[Tensor]]] = []  # the last to be used comes last
        self.waiting, self.lock, self.is_working = SimpleQueue[Text](), Lock(), False
        self.tokens_read = 0  # of prompts, without those that were shared

    def release(self) -> None:
        del self.model, self.kept
        torch.cuda.empty_cache()

    def prompt_for(self, message: str) -> str:
        if not self.template:
            return message
        try:
            return self.tokenizer.apply_chat_template(
                self.messages(message), tokenize=False, add_generation_prompt=True, **self.template_kwargs
            )
        except (TemplateError, TypeError) as error:
            raise UserError(
                f"the chat template failed ({error}); check --system and --template-kwargs"
            ) from None

    def complete(self, request: Request) -> Completion:
        text = self._written(request)
        new, stopped = text.tokens[text.read :], text.done.result()
        spelt = self._spelt(new[:-1] if new[-1] in self.ends else new)
        return Completion(up_to_any(request.stops, spelt), text.read, len(new), stopped)

    def next_tokens(self, text: str) -> list[Option]:
        found = self._written(Request(text, 1), is_ranked=True)
        return [
            Option(
                "" if token in self.ends else self._spelt([token]),
                chance,
                token in self.ends,
            )
            for token, chance in found.ranked
        ]

    def _spelt(self, tokens: list[int]) -> str:
        """After a plain token, since at the start of a text the first might lose its space."""
        decode = partial(self.tokenizer.decode, clean_up_tokenization_spaces=False)
        return decode(self.plain + tokens)[len(decode(self.plain)) :]

    def _written(self, request: Request, is_ranked: bool = False) -> Text:
        try:  # a chat template writes the token that begins a text
            tokens = self.tokenizer.encode(request.text, add_special_tokens=not self.template, verbose=False)
        except Exception as error:  # the tokenizers library has no class of its own
            raise UnknownToken(f"{self.name} cannot read {request.text[-60:]!r} ({error})") from None
        if not 0 < len(tokens) < (context := self.context or 2**31):
            raise UserError(f"a text of {len(tokens):,} tokens does not suit the model's context; change it")
        text = Text(
            request, tokens, len(tokens), min(context, len(tokens) + request.most), is_ranked=is_ranked
        )
        with self.lock:
            self.waiting.put(text)
            if not self.is_working:
                self.is_working = True
                Thread(target=self._work, daemon=False).start()
        text.done.result()
        return text

    # The one thread that runs the model

    @torch.inference_mode()
    def _work(self) -> None:
        running: Batch | None = None
        while main_thread().is_alive():
            new: list[Text] = []
            with suppress(Empty):
                while self.can_share or not (running or (new and self.rescales_after)):
                    new.append(self.waiting.get(not running, _LULL))
            with self.lock:
                if not (new or running) and self.waiting.empty():
                    self.is_working = False
                    return
            at_stake = [*new, *(running.texts if running else ())]
            try:
                if new:  # all that wait are let in before any goes on, so that they keep in step
                    running = self._admit(new, running)
                elif running:
                    if running.width - 1 in (self.context, self.rescales_after or None):
                        running = self._read_anew(running.texts)
                    running = running and self._step(running)
            except Exception as error:  # it belongs to those who wait
                running = None
                for text in (each for each in at_stake if not each.done.done()):
                    text.done.set_exception(error)

    def _admit(self, new: list[Text], running: Batch | None) -> Batch | None:
        """Read the new prompts, and then join them to the running batch."""
        from transformers import DynamicCache

        if not self.can_share:
            return Batch(new, None)
        going_on = [*map(running.hand_back, range(len(running.texts)))] if running else []
        while new:
            group = self._read_together(new)
            self.tokens_read += sum(len(text.tokens) - text.known for text in group)
            new = [text for text in new if text not in group]
            if batch := self._step(Batch(group, DynamicCache())):
                for row in range(len(batch.texts)):
                    self._keep(batch.hand_back(row))
                going_on += batch.texts
        return Batch(going_on, DynamicCache()) if going_on else None

    def _read_anew(self, texts: list[Text]) -> Batch | None:
        """Once their positions change scale, or the padding of texts that have left fills the context."""
        for text in texts:
            text.known, text.past = 0, ()
        return self._admit(texts, None)

    def _read_together(self, texts: list[Text]) -> list[Text]:
        """Those with about as much to read as the one with least. One that can gain from another waits."""
        prompts = {text: np.array(text.tokens[:-1]) for text in texts}
        for text, prompt in prompts.items():
            shared = [_in_common(prompt, tokens) for tokens, _ in self.kept]
            if max(shared, default=0) > text.known:
                self.kept.append(self.kept.pop(shared.index(max(shared))))
                text.known, text.past = max(shared), self.kept[-1][1]
        group: list[Text] = []
        for text in sorted(texts, key=lambda text: len(text.tokens) - text.known):
            unread, least = (len(each.tokens) - each.known for each in (text, (*group, text)[0]))
            if group and (unread > least + _PASS_COST or unread * (len(group) + 1) > _PASS_TOKENS):
                break
            if all(_in_common(prompts[text], prompts[other]) < text.known + _PASS_COST for other in group):
                group.append(text)
        return group

    def _keep(self, text: Text) -> None:
        tokens = np.array(text.tokens[: text.known])
        self.kept = [each for each in self.kept if _in_common(each[0], tokens) < len(each[0])]
        self.kept.append((tokens, text.past))
        most_tokens = self.room * text.known / sum(part.nbytes for part in text.past)
        while len(self.kept) > _KEPT_TEXTS or sum(len(each) for each, _ in self.kept) > most_tokens:
            del self.kept[0]

    def _step(self, batch: Batch) -> Batch | None:
        """Write one more token of each text. Those that end leave the batch."""
        inputs: dict[str, Any] = batch.inputs(self.device) | {
            self.cache_name: batch.cache,
            "use_cache": True,
            "logits_to_keep": 1,
        }
        if not self.has_attention:
            inputs["attention_mask"] = inputs["attention_mask"][:, -batch.unread :]
        output = self.model(**{name: value for name, value in inputs.items() if name in self.takes})
        batch.cache, batch.width, batch.unread = output[self.cache_name], batch.width + 1, 1
        logits, going_on = output.logits[:, -1].float(), []  # (texts, vocabulary)
        self.count_tokens(len(batch.texts))
        for row, (text, likeliest) in enumerate(zip(batch.texts, logits.argmax(-1).tolist(), strict=True)):
            if text.is_ranked:
                chances, tokens = logits[row].softmax(-1).topk(min(RANKED, logits.size(1)))
                text.ranked = list(zip(tokens.tolist(), chances.tolist(), strict=True))
            text.tokens.append(self._sampled(logits[row], text) if text.request.temperature else likeliest)
            if not (stopped := self._has_stopped(text)) and len(text.tokens) < text.limit:
                going_on.append(row)
                continue
            if self.can_share:
                self._keep(batch.hand_back(row))
            text.done.set_result(stopped)
        if 0 < len(going_on) < len(batch.texts):
            batch.cache.reorder_cache(torch.tensor(going_on, device=self.device))
            batch.texts = [batch.texts[row] for row in going_on]
        return batch if going_on else None

    def _sampled(self, logits: Tensor, text: Text) -> int:
        """The draw depends only on the seed and the place, and so not on the batch, nor on any pause."""
        chances, tokens = (logits / text.request.temperature).softmax(-1), None
        if self.top_p < 1:
            chances, tokens = chances.sort(descending=True)
            chances[chances.cumsum(0) - chances >= self.top_p] = 0
        so_far = chances.cumsum(0)
        draw = random.Random(f"{text.request.seed} {len(text.tokens)}").random()
        chosen = int(torch.searchsorted(so_far, so_far[-1] * max(draw, 1e-12)))
        return chosen if tokens is None else int(tokens[chosen])

    def _has_stopped(self, text: Text) -> bool:
        if text.tokens[-1] in self.ends or not (stops := text.request.stops):
            return text.tokens[-1] in self.ends
        start = max(text.read, len(text.tokens) - max(len(stop.encode()) for stop in stops))
        ending = self._spelt(text.tokens[start:])
        return any(stop in ending for stop in stops)


def _in_common(one: np.ndarray, other: np.ndarray) -> int:
    """How many tokens both begin with."""
    length = min(len(one), len(other))
    return int(np.append(one[:length] != other[:length], True).argmax())


def load(name: str, precision: str) -> tuple[Any, Any]:
    """The tokenizer and the model. Nothing that comes with them is run: neither code, nor a pickle."""
    os.environ.setdefault("DISABLE_SAFETENSORS_CONVERSION", "1")  # or the hub would be asked to convert one
    try:
        from transformers import AutoModelForCausalLM, AutoTokenizer
    except ImportError:
        raise UserError("a Hugging Face model needs transformers; run: pip install transformers") from None
    try:
        model, about = AutoModelForCausalLM.from_pretrained(
            name, dtype=precision, trust_remote_code=False, use_safetensors=True, output_loading_info=True
        )
        tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=False)
    except MemoryError:
        raise
    except Exception as error:  # it passes on those of the hub, of JSON and of safetensors
        cause = " ".join(str(error).split())[:200]
        if "trust_remote_code" in str(error):
            cause = "it needs code of its own, which is never run here"
        raise UserError(
            f"transformers cannot load {name} ({cause}); give the name or the folder of a causal language "
            "model that has safetensors weights"
        ) from None
    if missing := sorted(about["missing_keys"]):  # transformers would draw them at random
        raise UserError(f"{name} lacks weights such as {missing[0]}; give a whole causal language model")
    return tokenizer, model
