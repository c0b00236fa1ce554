"""Continue texts with a checkpoint, in this process."""

from collections.abc import Callable, Sequence

import torch

from model import GPT
from reasoning.lm.decoding import Decoder
from reasoning.lm.device import pick_precision
from reasoning.lm.tokenizer import Tokenizer
from reasoning.progress import progress_bar
from reasoning.servers.base import Option


class LocalModel:
    def __init__(
        self, model: GPT, tokenizer: Tokenizer, precision: str = "auto", most: int | None = None
    ) -> None:
        """A continuation is cut off after `most` tokens, or else where the context ends."""
        self.tokenizer, self.most = tokenizer, most
        self.decoder = Decoder(model, tokenizer.end, pick_precision(model.head.weight.device, precision))

    def continue_texts(self, texts: Sequence[str], label: str | None = None) -> list[str]:
        prompts = [self.tokenizer.encode(text) for text in texts]
        if label is None:
            written = self.decoder.generate(prompts, most=self.most)
        else:
            with progress_bar(len(texts), 0, "text", label) as bar:
                written = self.decoder.generate(prompts, bar.update, self.most)
        return [self.tokenizer.decode(tokens) for tokens in written]

    @torch.inference_mode()
    def weigh(self, text: str, rivals: int) -> list[list[Option]]:
        model, tokenizer, prompt = self.decoder.model, self.tokenizer, self.tokenizer.encode(text)
        [written] = self.decoder.generate([prompt], most=self.most)
        tokens = torch.tensor([prompt + written[:-1]], device=model.head.weight.device)
        steps = []
        for chosen, odds in zip(
            written, model(tokens)[0, len(prompt) - 1 :].softmax(-1).tolist(), strict=True
        ):
            ranked = sorted(range(len(odds)), key=lambda token: (token != chosen, -odds[token]))[: rivals + 1]
            steps.append([Option(tokenizer.tokens[t], odds[t], t == tokenizer.end) for t in ranked])
        return steps


class GuessingModel:
    """Gives the same texts as `model`, and gives them sooner where `guess` foretells them."""

    def __init__(self, model: LocalModel, guess: Callable[[str], str]) -> None:
        self.model, self.guess = model, guess

    def continue_texts(self, texts: Sequence[str], label: str | None = None) -> list[str]:
        written = {text: self.guess(text) for text in texts}
        encode = self.model.tokenizer.encode
        sure = self.model.decoder.would_write([*map(encode, written)], [*map(encode, written.values())])
        rest = [text for text, confirmed in zip(written, sure, strict=True) if not confirmed]
        written.update(zip(rest, self.model.continue_texts(rest, label), strict=True))
        return [written[text] for text in texts]
