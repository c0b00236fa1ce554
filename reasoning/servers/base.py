"""All that an instrument asks of a model."""

from collections.abc import Sequence
from typing import Protocol


class Continuer(Protocol):
    def continue_texts(self, texts: Sequence[str], label: str | None = None) -> list[str]:
        """What the model writes after each text, greedily. A `label` asks for a progress bar."""
        ...
