"""Look-ups: follow a table of letters for several hops.  cf ae fb ec bd da;a3 -> ae|ec|cf -> f"""

import random

letters, most_hops = 8, 5


def draw(rng: random.Random) -> dict:
    keys = rng.sample("abcdefghijklmnop"[:letters], letters)
    table = dict(zip(keys, rng.sample(keys, letters), strict=True))
    at, hops, steps = rng.choice(keys), rng.randint(2, most_hops), []
    question = " ".join(key + table[key] for key in keys) + f";{at}{hops}"
    for _ in range(hops):
        steps.append(at + table[at])
        at = table[at]
    return {"question": question, "steps": steps, "answer": at}
