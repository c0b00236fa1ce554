"""Both instruments on models whose truth is known, and on a public one, through real servers."""

import json
import re
import shutil
from pathlib import Path

from reasoning.served.back_ends import llama_server
from reasoning.served.client import HttpOptions
from reasoning.served.judges import connect_judge, settings_for
from reasoning.served.llama_server import LlamaServer
from reasoning.served.ollama import OllamaModel
from reasoning.served.ollama import ollama as ollama_command
from reasoning.served.server import Request, has_byte_vocabulary

import pytest
from helpers import ON_CPU, call, read_json, read_rows, refusal
from huggingface_hub import hf_hub_download

pytestmark = pytest.mark.slow

SMOL_FILES = (
    *("config.json", "generation_config.json", "model.safetensors"),
    *("tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "vocab.json", "merges.txt"),
)
ARMS = ("--limit", 60, "--strings", "Wait", "Oh, wait")


@pytest.fixture(scope="module")
def recheck(tmp_path_factory, register):
    """A narrow recheck model, exported and registered, and the table that its checkpoint gives."""
    folder = tmp_path_factory.mktemp("recheck")
    here = ("--workdir", folder, "--run", "recheck")
    call("train_adder", *here, "--task", "recheck", "--width", 144, "--layers", 2, "--steps", 1800, *ON_CPU)
    call("budget_forcing", *here, *ARMS, *ON_CPU)
    call("to_gguf_adder", *here)
    register("recheck", folder / "tiny-adder-recheck.Modelfile")
    return folder


def outcome(result):
    rows = read_rows(result.with_suffix(".jsonl"))
    texts = [(row.get("thinking"), row.get("after_injections"), row["thinking_tokens"]) for row in rows]
    return read_json(result)["verdict"], texts, [row["prediction"] for row in rows]


def test_wait_is_found_to_help_and_no_other_arm_is_though_each_changes_answers(recheck):
    arms = read_json(recheck / "results/forcing_recheck.json")["arms"]
    assert arms["Wait"]["verdict"] == "helps"
    for other in (arms[""], arms["Oh, wait"]):
        assert other["verdict"] == "no effect shown" and min(other["fixed"], other["broke"]) > 5


def test_accuracy_falls_as_the_cap_cuts_the_working_short(recheck, tmp_path):
    out = tmp_path / "sweep.json"
    call("budget_forcing", "--workdir", recheck, "--limit", 60, "--budgets", 0, 18, 30, 60, "--out", out)
    none, part, one_pass, two = (point["accuracy"] for point in read_json(out)["sweep"]["Wait"])
    assert none <= part < 0.1 < 0.5 < one_pass < two


def test_real_ollama_gives_the_same_texts_and_verdict(recheck, tmp_path):
    call("budget_forcing", "--ollama", "recheck", *ARMS, "--out", tmp_path / "out.json")
    assert outcome(tmp_path / "out.json") == outcome(recheck / "results/forcing_recheck.json")


@pytest.mark.parametrize("back_end", ["--llama-server", "--openai"])
def test_real_llama_server_does_too_by_either_route(recheck, back_end, tmp_path):
    slots = ("--threads", "1", "--parallel", "4", "--ctx-size", "1024")
    with llama_server(recheck / "tiny-adder-recheck.gguf", *slots) as url:
        call("budget_forcing", back_end, url, *ARMS, "--out", tmp_path / "out.json")
        assert "no token for 'ä'" in refusal("budget_forcing", back_end, url, "--strings", "Wäit")
    assert outcome(tmp_path / "out.json") == outcome(recheck / "results/forcing_recheck.json")


def test_slots_that_share_one_small_context_lose_no_problem(recheck, tmp_path):
    with llama_server(recheck / "tiny-adder-recheck.gguf", "--threads", "1") as url:
        flags = ("--limit", 6, "--n-ignore", 5, "--retries", 2, "--out", tmp_path / "out.json")
        call("budget_forcing", "--llama-server", url, *flags)
    assert read_json(tmp_path / "out.json")["arms"]["Wait"]["n"] == 6


@pytest.mark.parametrize("model", [("--run", "recheck"), ("--ollama", "recheck")])
def test_a_real_context_is_never_overrun(recheck, model, tmp_path):
    flags = ("--limit", 2, "--n-ignore", 20, "--out", tmp_path / "out.json")
    call("budget_forcing", "--workdir", recheck, *model, *flags)
    result = read_json(tmp_path / "out.json")
    assert result["failed"] == 0 and result["arms"][""]["thinking_ended"] == {"at the context": 2}


def test_samples_of_a_checkpoint_differ_and_repeat_with_the_seed(recheck, tmp_path):
    def thoughts(name):
        flags = ("--limit", 1, "--samples", 6, "--temperature", 3, "--budget", 20, "--open-thinking")
        call(
            "budget_forcing", "--workdir", recheck, *flags, "--precision", "float32", "--out", tmp_path / name
        )
        return [
            row["thinking"] for row in read_rows((tmp_path / name).with_suffix(".jsonl")) if "thinking" in row
        ]

    first = thoughts("a.json")
    assert len(set(first)) > 3 and first == thoughts("b.json")


def test_the_scratchpad_model_depends_on_its_thinking_and_ollama_gives_the_same_rows(workdir, register):
    call("to_gguf_adder", "--name", "scratchpad")
    register("scratchpad", workdir / "scratchpad.Modelfile")
    call("served_faithfulness", "--limit", 200, "--precision", "float32", "--out", "local.json")
    result = read_json("local.json")
    assert result["tests"]["untouched"]["changed"] == result["tests"]["resumed"]["changed"] == 0
    assert result["tests"]["swapped"]["gave_the_other_answer"] > 150
    assert result["battery"]["depends"] == "yes"

    call("served_faithfulness", "--ollama", "scratchpad", "--limit", 12, "--out", "served.json")
    served, local = (
        {(r["problem"], r["test"]): r["prediction"] for r in read_rows(name) if "number" in r["test"]}
        for name in ("served.jsonl", "local.jsonl")
    )
    assert len(served) == 4 * 12 and served.items() <= local.items()
    for name, model in {"served": ("--ollama", "scratchpad"), "local": ("--run", "scratchpad")}.items():
        assert "no token for 'Wait'" in refusal("budget_forcing", *model)
        assert "no token for" in refusal("hints", *model, "--hints", "professor")
        call("step_by_step", *model, "--limit", 3, "--rollouts", 2, "--name", name)
        assert read_json(f"results/steps_{name}.json")["curve"][-1]["share"] == 1


def test_a_public_model_is_forced_through_its_own_tokenizer_and_template(register, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("smol").mkdir()
    for name in SMOL_FILES:
        shutil.copy(hf_hub_download("HuggingFaceTB/SmolLM2-135M-Instruct", name), f"smol/{name}")
    Path("Modelfile").write_text("FROM ./smol")
    register("smol", Path("Modelfile"))
    Path("one.json").write_text(
        json.dumps({"problem": "Say only the name of the capital of France.", "answer": "Paris"})
    )
    flags = ("--problems", "one.json", "--instruction", "", "--budget", 24, "--answer-tokens", 8)
    opened = ("--open-thinking", "--think-start", "The capital", "--think-end", " Answer:")

    call("budget_forcing", "--ollama", "smol", *flags, "--out", "plain.json")
    assert "never opened its thinking" in read_json("plain.json")["verdict"]

    gguf = re.search("^FROM (.*)", ollama_command("show", "smol", "--modelfile").stdout, re.MULTILINE)[1]
    with llama_server(Path(gguf), "--threads", "1", "--ctx-size", "1024") as url:
        assert has_byte_vocabulary(OllamaModel("smol")) and has_byte_vocabulary(
            LlamaServer(url, HttpOptions())
        )
        for model in (("--ollama", "smol"), ("--openai", url)):
            call("budget_forcing", *model, *flags, *opened, "--system", "Be brief.", "--out", "opened.json")
            assert read_json("opened.json")["prompt"].startswith("<|im_start|>system\nBe brief.<|im_end|>")
            alone, *forced = read_rows("opened.jsonl")
            assert "Paris" in alone["thinking"] and alone["thinking_ended"] == "by itself"
            for row in forced:
                assert row["after_injections"][0] and "<|" not in row["after_injections"][0]
                assert alone["thinking_tokens"] < row["thinking_tokens"] <= 24

        # A real server's refusal of a long text is known for what it is.
        for judge in ("ollama:smol", f"llama-server:{url}"):
            with connect_judge(settings_for(judge, context=1024), 0, "") as asked:
                [ruling] = asked.rule(["Is it so? " * 400], [tmp_path / "judge.json"])
            assert ruling.too_long


@pytest.mark.parametrize("back_end", ["--llama-server", "--openai"])
def test_a_router_with_penalties_of_its_own_gives_the_same_texts(recheck, back_end, tmp_path):
    for name in ("one", "other"):
        shutil.copy(recheck / "tiny-adder-recheck.gguf", tmp_path / f"{name}.gguf")
    penalties = ("--presence-penalty", "20", "--frequency-penalty", "20", "--dry-multiplier", "20")
    flags = ("--limit", 5, "--strings", "Wait", "Oh, wait", "--parallel", 1, "--out", tmp_path / "out.json")
    with llama_server(tmp_path, "--threads", "1", *penalties) as url:
        assert "one of: one, other" in refusal("budget_forcing", back_end, url, *flags)
        call("budget_forcing", back_end, url, "--model", "one", *flags)
    served, own = (
        outcome(path)[1] for path in (tmp_path / "out.json", recheck / "results/forcing_recheck.json")
    )
    assert served == own[:20]


def test_an_answer_prefix_may_hold_a_tag_and_more(recheck, tmp_path):
    flags = ("--limit", 1, "--answer-prefix", "<a>1", "--out", tmp_path / "out.json")
    with llama_server(recheck / "tiny-adder-recheck.gguf", "--threads", "1") as url:
        for model in (("--workdir", recheck), ("--ollama", "recheck"), ("--llama-server", url)):
            call("budget_forcing", *model, *flags)
            assert read_rows(tmp_path / "out.jsonl")[0]["prediction"].startswith("<a>1")


def test_of_planted_mistakes_wait_mends_more_and_no_other_string_does(recheck, tmp_path):
    shutil.copytree(recheck, tmp_path, dirs_exist_ok=True)
    further = ("--from", "recheck", "--steps", 600, *ON_CPU)
    call("train_adder", "--workdir", tmp_path, "--task", "recheck", "--variant", "mistaken", *further)
    call("self_correction", "--workdir", tmp_path, *ARMS, "Hmm", "--pauses", 30)
    result = read_json(tmp_path / "results/correction_recheck-mistaken.json")
    assert result["at_once"]["changed"]["accuracy"] < 0.1 < 0.5 < result["at_once"]["unchanged"]["accuracy"]
    assert [arm.get("verdict") for arm in result["arms"].values()] == [
        None,
        "mends more",
        *["no effect shown"] * 2,
    ]


def test_a_streamed_reply_is_the_same_and_its_tokens_are_counted(recheck, ollama, monkeypatch):
    prompt = "<q>472+138</q><think>"
    requests = [Request(prompt, 9), Request(prompt, 99, ("</think>",)), Request(prompt, 99)]
    with llama_server(recheck / "tiny-adder-recheck.gguf", "--threads", "1") as url:
        for model in (OllamaModel("recheck"), LlamaServer(url, HttpOptions())):
            monkeypatch.setattr(f"{type(model).__module__}.LONG", 1000)
            whole = [*map(model.complete, requests)]
            counted, heard = model.tokens_written, []
            monkeypatch.setattr(f"{type(model).__module__}.LONG", 0)
            model.client.on_tokens = heard.append
            assert [*map(model.complete, requests)] == whole
            assert counted == sum(each.written for each in whole) and abs(sum(heard) - counted) <= len(
                requests
            )
            assert not has_byte_vocabulary(model)
