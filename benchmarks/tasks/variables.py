"""Look-ups and arithmetic: the last digit of a sum of variables.  x=3,k=8,p=5;k+x -> k=8>8|x=3>1 -> 1"""

import random


def draw(rng: random.Random) -> dict:
    values = {name: rng.randrange(10) for name in rng.sample("abckmpxyz", rng.randint(3, 5))}
    asked, total, steps = rng.choices([*values], k=rng.randint(2, 3)), 0, []
    for name in asked:
        total = (total + values[name]) % 10
        steps.append(f"{name}={values[name]}>{total}")
    question = ",".join(f"{name}={value}" for name, value in values.items()) + ";" + "+".join(asked)
    return {"question": question, "steps": steps, "answer": str(total)}
