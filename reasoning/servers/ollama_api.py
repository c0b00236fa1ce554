"""Talk to a model in a running Ollama."""

import math
import os
import re
from collections.abc import Sequence
from urllib.parse import urlsplit

import requests

from reasoning.errors import UserError
from reasoning.progress import progress_bar
from reasoning.results import Json
from reasoning.servers.base import Option

DEFAULT_PORT = 11434
MOST_RIVALS = 19  # Ollama tells of 20 tokens at most
PATIENCE = (10, 3600)  # seconds to connect, and for a reply: a large model on a CPU is slow


def address(host: str | None = None) -> str:
    """Where Ollama listens, by the rules of the `ollama` command: a bare host means its usual port."""
    host = (host or os.environ.get("OLLAMA_HOST") or "127.0.0.1").strip().rstrip("/")
    if "://" in host:
        return host
    try:
        parts = urlsplit(f"//{host}")
        port = parts.port or DEFAULT_PORT
    except ValueError:
        raise UserError(f"{host!r} is not an address; give Ollama's as 127.0.0.1:{DEFAULT_PORT}") from None
    name = parts.hostname or "127.0.0.1"
    return f"http://{f'[{name}]' if ':' in name else name}:{port}{parts.path}"


class OllamaModel:
    def __init__(self, name: str, host: str | None = None, most: int = 256) -> None:
        """A continuation is cut off after `most` tokens."""
        self.name, self.url, self.most = name, address(host), most
        self.shown = self.call("show", {"model": name, "verbose": True})
        self.thinks = "thinking" in self.shown.get("capabilities", ())
        about = self.shown.get("model_info") or {}
        self.vocabulary: list[str] = about.get("tokenizer.ggml.tokens") or []
        end = about.get("tokenizer.ggml.eos_token_id")
        # Ollama never shows the end of a text. It is put back, to tell a whole text from one cut off.
        self.end = self.vocabulary[end] if self.vocabulary and end is not None else "<end>"

    @property
    def weights(self) -> str | None:
        """The SHA-256 of the model's GGUF file."""
        found = re.search("^FROM .*sha256[-:]([0-9a-f]{64})", self.shown.get("modelfile", ""), re.MULTILINE)
        return found[1] if found else None

    def call(self, route: str, body: Json | None = None) -> Json:
        try:
            reply = requests.request(
                "POST" if body else "GET", f"{self.url}/api/{route}", json=body, timeout=PATIENCE
            )
            answer = reply.json()
        except requests.RequestException:
            raise UserError(
                f"no Ollama answers at {self.url}; start it with `ollama serve`, or set OLLAMA_HOST"
            ) from None
        if reply.status_code == requests.codes.not_found:
            raise UserError(f"the Ollama at {self.url} has no model {self.name!r}; see `ollama list`")
        if not reply.ok:
            raise UserError(f"Ollama could not run {self.name}: {' '.join(str(answer.get('error')).split())}")
        return answer

    def chat_request(self, message: str) -> Json:
        messages = [{"role": "user", "content": message}]
        return {"model": self.name, "messages": messages, "think": self.thinks, "stream": False}

    def prompt_for(self, message: str) -> str:
        """The message, as the model's own chat template lays it out."""
        reply = self.call("chat", {**self.chat_request(message), "_debug_render_only": True})
        if "_debug_info" not in reply:
            raise UserError(f"the Ollama at {self.url} does not show its prompts; upgrade it")
        return reply["_debug_info"]["rendered_template"]

    def generate(self, text: str, **fields: object) -> Json:
        """Greedy, with no template. A text that is too long is refused, and never loses its start."""
        request = {"model": self.name, "prompt": text, "raw": True, "think": False, "stream": False}
        options = {"temperature": 0, "num_predict": self.most}
        options |= {"repeat_penalty": 1, "presence_penalty": 0, "frequency_penalty": 0}
        return self.call(
            "generate", {**request, "truncate": False, "shift": False, "options": options, **fields}
        )

    def continue_texts(self, texts: Sequence[str], label: str | None = None) -> list[str]:
        written = []
        with progress_bar(len(texts), 0, "text", label or self.name) as bar:
            for text in texts:
                reply = self.generate(text)
                written.append(reply["response"] + (self.end if has_ended(reply) else ""))
                bar.update()
        return written

    def weigh(self, text: str, rivals: int) -> list[list[Option]]:
        def option(entry: Json) -> Option:
            token = entry["token"] or self.end  # a control token is spelt as nothing
            return Option(token, math.exp(entry["logprob"]), token == self.end)

        reply, steps = self.generate(text, logprobs=True, top_logprobs=rivals + 1), []
        for step in reply.get("logprobs", ()):
            others = [each for each in step["top_logprobs"] if each["token"] != step["token"]]
            steps.append([option(step), *map(option, others[:rivals])])
        if has_ended(reply):
            steps.append([Option(self.end, None, ends=True)])
        return steps


def has_ended(reply: Json) -> bool:
    """Whether the model chose to stop, and was not cut off."""
    return reply.get("done_reason") == "stop"
