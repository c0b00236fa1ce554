"""--hf writes what transformers' own generate writes, however its requests are batched."""

import json
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from reasoning.served.huggingface import HuggingFaceModel
from reasoning.served.server import Request

import pytest
import torch
import transformers
from helpers import ON_CPU, call, read_json, read_rows, refusal

pytestmark = pytest.mark.slow
SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
STORY = "Once upon a time there was a little adder, who thought before it spoke, and it "
PROMPTS = [
    "Hi",
    STORY * 2 + "said",
    STORY * 2 + "went to the sea",
    STORY,
    "One, two, three,",
    STORY * 2 + "said",
]
TINY = {
    "vocab_size": 49152, "hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 2,
    "num_attention_heads": 2, "num_key_value_heads": 1, "initializer_range": 0.5, "eos_token_id": 2,
}  # fmt: skip
LONG_ROPE = {
    "pad_token_id": 2, "max_position_embeddings": 128, "original_max_position_embeddings": 32,
    "rope_parameters": {"rope_type": "longrope", "short_factor": [1.0] * 4, "long_factor": [9.0] * 4},
}  # fmt: skip


def generated(server, prompt, most):
    """One text at a time, with no padding."""
    tokens = server.tokenizer(prompt, add_special_tokens=False, return_tensors="pt")
    whole = server.model.generate(**tokens, max_new_tokens=most, do_sample=False)
    return server.tokenizer.decode(whole[0, tokens.input_ids.size(1) :]).removesuffix(server.end)


def all_at_once(server, requests, stagger=0.0):
    def send(at):
        time.sleep(at * stagger)
        return server.complete(requests[at])

    with ThreadPoolExecutor(len(requests)) as threads:
        return list(threads.map(send, range(len(requests))))


@pytest.fixture(scope="module")
def smol():
    return HuggingFaceModel(SMOL, "cpu")


def tiny(smol, folder, kind="Llama", **more):
    torch.manual_seed(0)
    config = getattr(transformers, f"{kind}Config")(**TINY | more)
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    smol.tokenizer.save_pretrained(folder)
    return str(folder)


def test_a_public_model_writes_what_generate_does(smol):
    prompts = [smol.prompt_for("Say only the name of the capital of France."), "1, 2, 3,", "Le café est"]
    assert prompts[0].endswith("France.<|im_end|>\n<|im_start|>assistant\n")
    found = all_at_once(smol, [Request(prompt, 9) for prompt in prompts])
    assert [each.text for each in found] == [generated(smol, prompt, 9) for prompt in prompts]
    assert "Paris" in found[0].text and found[0].stopped and found[1][2:] == (9, False)
    assert smol.complete(Request("1, 2, 3,", 9, (", 6", "never"))) == (" 4, 5", 8, 8, True)
    assert smol.likeliest("Le café est")[0] == generated(smol, "Le café est", 1)


@pytest.mark.parametrize(
    ("kind", "more", "shares"),
    [
        ("Llama", {}, True),
        ("Mistral", {"sliding_window": 5}, True),
        ("Mamba", {"state_size": 4}, False),
        ("Phi3", LONG_ROPE, False),
        ("Lfm2", {"layer_types": ["conv", "full_attention"]}, False),
    ],
)
def test_requests_that_come_and_go_get_the_same_texts(smol, tmp_path, kind, more, shares):
    server = HuggingFaceModel(tiny(smol, tmp_path, kind, **more), "cpu")
    requests = [Request(prompt, 4 + 3 * at) for at, prompt in enumerate(PROMPTS)]
    expected = [generated(server, each.text, each.most) for each in requests]
    assert server.can_share == shares and len(set(expected)) == len(expected)
    for stagger in (0.03, 0):
        assert [each.text for each in all_at_once(server, requests, stagger)] == expected
        server.kept.clear()


def test_a_shared_start_is_read_once_and_a_sample_depends_only_on_its_seed(smol, tmp_path):
    server = HuggingFaceModel(tiny(smol, tmp_path), "cpu")
    found = all_at_once(server, [Request(STORY * 5 + arm, 3) for arm in ("sat", "ran", "sang", "left")])
    assert server.tokens_read == found[0].read + 3

    requests = [Request("Hi", 1, temperature=0.5, seed=seed) for seed in range(64)]
    server.top_p = 0.5
    drawn = all_at_once(server, requests[:8])
    assert drawn[5] == all_at_once(server, requests[5:6])[0] and len(set(drawn)) > 1
    odds = (server.model(torch.tensor([server.tokenizer.encode("Hi")])).logits[0, -1] / 0.5).softmax(-1)
    chances, tokens = odds.sort(descending=True)
    nucleus = tokens[: int((chances.cumsum(0) < 0.5).sum()) + 1].tolist()
    counts = Counter(each.text for each in all_at_once(server, requests))
    assert counts.keys() <= {server.tokenizer.decode([token]) for token in nucleus}


def test_the_padding_of_a_text_that_has_left_does_not_overrun_the_context(smol, tmp_path):
    shape = {"max_position_embeddings": 44, "attention_types": [[["global"], 2]], "num_layers": 2}
    server = HuggingFaceModel(tiny(smol, tmp_path, "GPTNeo", **shape), "cpu")
    found = all_at_once(server, [Request(STORY * 2, 3), Request("Hi", 20)])
    assert found[1].text == generated(server, "Hi", 20)


def test_our_export_is_measured_as_its_checkpoint_is(workdir):
    call("to_transformers", "--out", "exported")
    for name, model in {"hf": ("--hf", "exported"), "own": ("--run", "scratchpad")}.items():
        call("served_faithfulness", *model, *ON_CPU, "--limit", 6, "--name", name)
        call("tune_budget", *model, *ON_CPU, "--limit", 6, "--budgets", 9, "--name", name)
    for stage in ("served", "tune"):
        ours, theirs = (
            [row["prediction"] for row in read_rows(f"results/{stage}_{n}.jsonl")] for n in ("own", "hf")
        )
        assert ours == theirs and len(ours) >= 12
    checkpoint = read_json("results/served_own.json")["model"]["checkpoint"]
    assert read_json("results/served_hf.json")["model"]["checkpoint"] == checkpoint

    server, prompts = HuggingFaceModel("exported", "cpu"), ["<q>1+2</q>", "<q>472+38</q>", "<q>999+999</q>"]
    found = all_at_once(server, [Request(prompt, 60) for prompt in prompts])
    assert [each.text for each in found] == [generated(server, prompt, 60) for prompt in prompts]
    assert "no token for 'Wait'" in refusal("budget_forcing", "--hf", "exported")
    call("sampling_tree", "472+38", "--hf", "exported", "--follow", 1, "--out", "tree.json")
    assert read_json("tree.json")["answer"] == "510"


def test_code_that_comes_with_a_model_is_never_run(smol, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    config = Path(tiny(smol, tmp_path / "model")) / "config.json"
    Path("model/own.py").write_text("open('ran', 'w')")
    own = {"model_type": "own", "auto_map": {"AutoConfig": "own.Config", "AutoModelForCausalLM": "own.Model"}}
    config.write_text(json.dumps((usual := read_json(config)) | own))
    assert "never run here" in refusal("budget_forcing", "--hf", "model") and not Path("ran").exists()
    config.write_text(json.dumps(usual | {"num_hidden_layers": 3}))
    assert "lacks weights" in refusal("budget_forcing", "--hf", "model")
    assert "cannot load ./nothing" in refusal("hints", "--hf", "./nothing")
