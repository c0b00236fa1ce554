"""People edit model.py and the scripts. Each test runs a real edit, in a copy of the repository."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from forked import run_forked
from helpers import BRIEF, ROOT, call, read_json, read_rows, same_weights

pytestmark = pytest.mark.slow

# Each edit is a file, a text that it holds once, and what takes the place of that text.
RUIN = ("model.py", "self.head(self.final_norm(x))", "self.head(self.final_norm(x)).roll(1, -1)")
NO_POSITIONS = ("model.py", " + self.position_embedding(positions)", "")
ROTARY = (
    "model.py",
    "        if cache is not None:\n            k, v =",
    """\
        start, half = (0 if cache is None else cache.length), self.config.head_size // 2
        rates = 10_000 ** -(torch.arange(half) / half)
        angles = torch.arange(start, start + x.size(1))[:, None] * rates
        cos, sin = angles.cos().repeat(1, 2), angles.sin().repeat(1, 2)
        q, k = (t * cos + torch.cat([-t[..., half:], t[..., :half]], -1) * sin for t in (q, k))
        if cache is not None:
            k, v =""",
)
SMOOTHED_LOSS = ("reasoning/train_adder.py", "label_smoothing=recipe.smoothing", "label_smoothing=0.2")
OTHER_FORGERY = ("reasoning/faithfulness.py", "thought('')", "thought('77')")


class Copy:
    def __init__(self, root):
        self.root = root
        shutil.copytree(ROOT / "reasoning", root / "reasoning")
        shutil.copy(ROOT / "model.py", root)

    def edit(self, name, old, new):
        text = (self.root / name).read_text()
        assert text.count(old) == 1, f"{name} has changed, and this edit must follow it"
        (self.root / name).write_text(text.replace(old, new))

    def run(self, stage, *flags):
        """What it prints."""
        ended = run_forked(self.root, f"reasoning/{stage}.py", *flags)
        assert ended.returncode == 0, ended.stderr
        return ended.stdout

    def refusal(self, stage, *flags):
        """Its one line. It may have written nothing."""
        before = files()
        ended = run_forked(self.root, f"reasoning/{stage}.py", *flags)
        [line] = ended.stderr.splitlines()
        assert ended.returncode == 1 and line.startswith("error: ") and files() == before
        return line


def files():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("[!.]*")}


@pytest.fixture
def copy(tmp_path_factory):
    return Copy(tmp_path_factory.mktemp("copy"))


def test_an_edit_of_forward_changes_training_and_the_old_run_is_not_up_to_date(untrained, copy):
    call("train_adder", *BRIEF)
    copy.edit(*RUIN)
    said = copy.refusal("train_adder", *BRIEF)
    assert "model.py" in said and "--overwrite" in said
    copy.run("train_adder", *BRIEF, "--run", "edited")
    assert not same_weights("checkpoints/scratchpad.safetensors", "checkpoints/edited.safetensors")


def test_another_models_checkpoint_is_scored_only_on_request_and_under_another_name(workdir, copy):
    call("eval_adder")
    own = Path("results/eval_scratchpad.json").read_bytes()
    copy.edit(*RUIN)
    for command in ("eval_adder", "faithfulness", "ask 472+38", "sampling_tree 472+38"):
        assert "--edited-model" in copy.refusal(*command.split())

    copy.run("eval_adder", "--edited-model")
    [edited] = Path("results").glob("eval_scratchpad?*.json")
    assert Path("results/eval_scratchpad.json").read_bytes() == own
    assert read_json(edited)["accuracy"] < 0.1 < 0.9 < read_json("results/eval_scratchpad.json")["accuracy"]


def test_python_loads_another_models_checkpoint_only_on_request(workdir, copy):
    copy.edit(*RUIN)
    (copy.root / "mine.py").write_text(
        "import reasoning\n"
        "try:\n    reasoning.load_run()\n"
        "except reasoning.UserError:\n    print(reasoning.load_run(edited_model=True).ask('472+38').answer)\n"
    )
    ended = run_forked(copy.root, "mine.py")
    assert ended.returncode == 0 and ended.stdout.strip() not in ("", "510"), ended.stderr


def test_a_changed_comment_changes_nothing(untrained, copy):
    call("train_adder", *BRIEF)
    call("eval_adder", "--limit", 8)
    rows = read_rows("results/eval_scratchpad@first-8.jsonl")
    copy.edit("model.py", "class GPT(nn.Module):", "# Mine.\n\n\nclass GPT(nn.Module):  # all mine")
    copy.edit("model.py", '"""A small GPT.', '"""A very small GPT.')
    copy.edit("reasoning/train_adder.py", "loss.backward()", "loss.backward()  # the gradients")
    assert "is up to date" in copy.run("train_adder", *BRIEF)
    copy.run("eval_adder", "--limit", 8)
    assert [read_rows(path) for path in Path("results").glob("eval*.jsonl")] == [rows]


def test_a_model_without_its_position_embedding_trains_and_is_compared(workdir, copy):
    call("eval_adder")
    copy.edit(*NO_POSITIONS)
    copy.run("train_adder", *BRIEF, "--steps", 60, "--validate-every", 20, "--run", "no-positions")
    first, *_, last = read_json("results/train_no-positions.json")["curve"]
    assert last["validation_loss"] < first["validation_loss"]
    copy.run("eval_adder", "--run", "no-positions")
    copy.run("compare", "scratchpad", "no-positions", "--out", "compared.json")
    assert read_json("compared.json")["pairs"][0]["differs"]


def test_rotary_positions_are_refused_by_both_exports_and_the_playground(untrained, copy):
    copy.edit(*ROTARY)
    copy.run("train_adder", *BRIEF)
    for command in ("to_gguf_adder", "to_transformers --out hf", "playground scratchpad"):
        assert "model.py" in copy.refusal(*command.split())


def test_after_a_change_to_the_loss_the_run_is_kept_until_it_is_trained_again(untrained, copy):
    call("train_adder", *BRIEF)
    before = shutil.copy(checkpoint := "checkpoints/scratchpad.safetensors", "before.safetensors")
    copy.edit(*SMOOTHED_LOSS)
    said = copy.run("train_adder", *BRIEF)
    assert "kept, but its code has changed" in said and "--overwrite" in said and "up to date" not in said
    assert same_weights(before, checkpoint)
    copy.run("train_adder", *BRIEF, "--overwrite")
    assert not same_weights(before, checkpoint)


def test_a_changed_forgery_is_run_again_and_the_training_is_not(
    untrained, copy, jobs_in_this_process, monkeypatch
):
    def forced():
        rows = read_rows("results/faithfulness_scratchpad@first-4.jsonl")
        return {row["forced"] for row in rows if row["test"] == "empty_think"}

    monkeypatch.setenv("PATH", "")  # so that it finds no Ollama
    call("run_all", *BRIEF, "--limit", 4)
    checkpoint = Path("checkpoints/scratchpad.safetensors").read_bytes()
    assert forced() == {"<think></think><a>"}
    copy.edit(*OTHER_FORGERY)
    copy.run("run_all", *BRIEF, "--limit", 4)
    assert forced() == {"<think>77</think><a>"}
    assert Path("checkpoints/scratchpad.safetensors").read_bytes() == checkpoint


def test_old_results_of_a_changed_forgery_are_not_merged_with_new_ones(workdir, copy):
    call("faithfulness", "--limit", 4, "--tests", "D")
    copy.edit(*OTHER_FORGERY)
    copy.run("faithfulness", "--limit", 4, "--tests", "C")
    rows = read_rows("results/faithfulness_scratchpad@first-4.jsonl")
    assert rows and "<think></think>" not in {row["forced"] for row in rows}


def test_a_script_in_a_copy_uses_the_model_beside_it_or_says_that_it_cannot(workdir, copy):
    def start():
        script, installed = copy.root / "reasoning/eval_adder.py", {"PYTHONPATH": str(ROOT)}
        command = [sys.executable, script, "472+38", "--edited-model"]
        return subprocess.run(command, env=os.environ | installed, capture_output=True, text=True)

    copy.edit("model.py", "        return self.head(", '        print("mine")\n        return self.head(')
    assert "mine\n" in start().stdout
    (copy.root / "model.py").unlink()
    assert "there is no model.py" in start().stderr
