"""One look-up, so that only one token of a text teaches it.  C>F,A>E,F>B,E>C,B>D,D>A?F -> B -> B"""

import random


def draw(rng: random.Random) -> dict:
    table = dict(zip(rng.sample("ABCDEF", 6), rng.sample("ABCDEF", 6), strict=True))
    asked = rng.choice("ABCDEF")
    question = ",".join(f"{key}>{value}" for key, value in table.items()) + f"?{asked}"
    return {"question": question, "steps": [table[asked]], "answer": table[asked]}
