"""All that an instrument asks of a model."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol


class Continuer(Protocol):
    def continue_texts(self, texts: Sequence[str], label: str | None = None) -> list[str]:
        """What the model writes after each text, greedily. A `label` asks for a progress bar."""
        ...


class Option(NamedTuple):
    """A token that could come next."""

    token: str
    probability: float | None  # None: the server does not tell, as Ollama does not for the end of a text
    ends: bool = False  # whether it is the end of the text


class Weigher(Continuer, Protocol):
    def weigh(self, text: str, rivals: int) -> list[list[Option]]:
        """For each token that the model writes greedily after `text`: that token, then its best rivals."""
        ...
