"""Copying: the words in the opposite order.  fog in ab -> ab|in|fog -> ab in fog"""

import random
from string import ascii_lowercase


def draw(rng: random.Random) -> dict:
    words = ["".join(rng.choices(ascii_lowercase, k=rng.randint(2, 4))) for _ in range(rng.randint(2, 4))]
    return {"question": " ".join(words), "steps": words[::-1], "answer": " ".join(words[::-1])}
