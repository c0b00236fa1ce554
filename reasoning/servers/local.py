"""Continue texts with a checkpoint, in this process."""

from collections.abc import Sequence

from model import GPT
from reasoning.lm.decoding import generate
from reasoning.lm.tokenizer import Tokenizer
from reasoning.progress import progress_bar


class LocalModel:
    def __init__(self, model: GPT, tokenizer: Tokenizer) -> None:
        self.model, self.tokenizer = model, tokenizer

    def continue_texts(self, texts: Sequence[str], label: str | None = None) -> list[str]:
        prompts = [self.tokenizer.encode(text) for text in texts]
        if label is None:
            written = generate(self.model, prompts, self.tokenizer.end)
        else:
            with progress_bar(len(texts), 0, "text", label) as bar:
                written = generate(self.model, prompts, self.tokenizer.end, bar.update)
        return [self.tokenizer.decode(tokens) for tokens in written]
