"""python -m benchmarks.hugging_face --hf HuggingFaceTB/SmolLM2-135M-Instruct

Time the back end --hf against transformers' own `generate`, on the same greedy requests and the same model.
The peer gets its requests in order of length, and the quickest of several sizes of batch.
"""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from statistics import median

from reasoning.core.flags import count, flag, parse, run_stage
from reasoning.core.terminal import print_table
from reasoning.served.huggingface import HuggingFaceModel
from reasoning.served.server import Request
from reasoning.tasks.questions import word_problems

from benchmarks.common import BenchmarkSettings, save, timed

import torch


@dataclass(frozen=True, kw_only=True)
class Settings(BenchmarkSettings):
    hf: str = flag("HuggingFaceTB/SmolLM2-135M-Instruct", metavar="MODEL")
    """The model, by its name or its folder."""
    tokens: int = flag(24, count, "N")
    """How many tokens each request asks for."""
    rounds: int = flag(3, count, "N")
    """How often each is timed, in turns. The median counts."""


def workloads(server: HuggingFaceModel, seed: int) -> dict[str, list[str]]:
    """Sixteen requests each. Budget forcing, for one, asks for several arms after the same thinking."""
    problems = [each.text for each in word_problems(32, seed)]
    arms = ("Wait,", "Hmm,", "Alternatively,", "So the answer is")
    return {
        "nothing in common": [f"{n}. {text} Let us see:" for n, text in enumerate(problems[:16])],
        "four arms of each text": [
            f"{server.prompt_for(problems[n])}{' '.join(problems[16 + 3 * n :][:3])} {arm}"
            for n in range(4)
            for arm in arms
        ],
    }


def with_ours(server: HuggingFaceModel, prompts: Sequence[str], most: int) -> list[str]:
    server.kept.clear()
    with ThreadPoolExecutor(len(prompts)) as threads:
        return [each.text for each in threads.map(server.complete, (Request(p, most) for p in prompts))]


@torch.inference_mode()
def with_generate(server: HuggingFaceModel, prompts: Sequence[str], most: int, batch: int) -> list[str]:
    tokenizer, written = server.tokenizer, dict[str, str]()
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    in_order = sorted(prompts, key=lambda prompt: len(tokenizer.encode(prompt)))
    for some in (in_order[at : at + batch] for at in range(0, len(prompts), batch)):
        inputs = tokenizer(
            some,
            padding=True,
            padding_side="left",
            add_special_tokens=not server.template,
            return_tensors="pt",
        ).to(server.device)
        whole = server.model.generate(**inputs, max_new_tokens=most, do_sample=False, repetition_penalty=1.0)
        for prompt, tokens in zip(some, whole[:, inputs.input_ids.size(1) :].tolist(), strict=True):
            ends = [at for at, token in enumerate(tokens) if token in server.ends]
            written[prompt] = tokenizer.decode(tokens[: min(ends, default=most)])
    return [written[prompt] for prompt in prompts]


def main() -> None:
    settings = parse(Settings, __doc__)
    out, server = (
        settings.claim("hugging_face"),
        HuggingFaceModel(settings.hf, settings.device, settings.precision),
    )
    timings = []
    for name, prompts in workloads(server, settings.seed).items():
        ways = {0: partial(with_ours, server, prompts, settings.tokens)}
        ways |= {batch: partial(with_generate, server, prompts, settings.tokens, batch) for batch in (8, 16)}
        rounds = [
            {key: timed(way, server.device) for key, way in ways.items()} for _ in range(settings.rounds)
        ]
        ours, *theirs = ((round(median(each[key][1] for each in rounds), 2), key) for key in ways)
        seconds, batch = min(theirs)
        same = sum(a == b for a, b in zip(rounds[0][0][0], rounds[0][batch][0], strict=True))
        timings.append(
            {"requests": name, "ours": ours[0], "generate": seconds, "its_batch": batch, "same_text": same}
        )
    save(out, settings, timings=timings)
    print_table([*timings[0]], [[*map(str, each.values())] for each in timings])
    print(f"Times are in seconds. Wrote {out}")


if __name__ == "__main__":
    run_stage(main)
