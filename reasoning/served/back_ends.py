"""Every program that can serve a model. A new one is an adapter beside this file, and a line here."""

import os
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from reasoning.core.errors import UserError
from reasoning.served.client import Client, HttpOptions, RequestFailed
from reasoning.served.llama_server import LlamaServer
from reasoning.served.ollama import OllamaModel
from reasoning.served.openai import OpenAIServer
from reasoning.served.server import Server


@dataclass(frozen=True)
class Connection:
    target: str  # the value of the back end's flag
    http: HttpOptions = field(default_factory=HttpOptions)
    model: str | None = None  # for a server that has several
    context: int | None = None  # for a server that must be told how much is needed
    device: str = "auto"  # these two are for a model in this process
    precision: str = "auto"


@dataclass(frozen=True)
class BackEnd:
    name: str  # its flag, and its `back_end` in a result
    metavar: str
    help: str
    where: str  # as in "qwen3, in Ollama"
    connect: Callable[[Connection], Server]
    key_variable: str = ""  # of the environment, which holds its API key
    parallel: int = 8  # requests at once, unless the user says


def _hugging_face(to: Connection) -> Server:
    from reasoning.served.huggingface import HuggingFaceModel  # torch is slow to import

    return HuggingFaceModel(to.target, to.device, to.precision)


SERVERS = (
    BackEnd(
        "ollama", "MODEL", "a model in the Ollama at OLLAMA_HOST", "in Ollama",
        lambda to: OllamaModel(to.target, http=to.http, context=to.context),
    ),
    BackEnd(
        "llama-server", "URL", "the address of llama.cpp's server", "in llama-server",
        lambda to: LlamaServer(to.target, to.http, to.model), "LLAMA_API_KEY",
    ),
    BackEnd(
        "openai", "URL", "OpenAI-style completions, as vLLM serves them", "by OpenAI-style completions",
        lambda to: OpenAIServer(to.target, to.model, to.http), "OPENAI_API_KEY",
    ),
    BackEnd(
        "hf", "MODEL", "a Hugging Face model, by name or folder", "in transformers",
        _hugging_face, parallel=16,
    ),
)  # fmt: skip


# A private Ollama or llama-server on a free loopback port, as tests and benchmarks need

PATIENCE = 120  # seconds for a server to come up


@contextmanager
def ollama_server(models: Path) -> Iterator[str]:
    """The address of an Ollama that keeps its models in `models`, and calls no one."""
    host = f"127.0.0.1:{free_port()}"
    settings = {"OLLAMA_HOST": host, "OLLAMA_MODELS": str(models), "OLLAMA_NO_CLOUD": "1"}
    with serving(["ollama", "serve"], f"http://{host}/api/version", settings):
        yield f"http://{host}"


@contextmanager
def llama_server(gguf: Path, *flags: str) -> Iterator[str]:
    """The address of a llama-server that serves `gguf`, or as a router every model in that folder."""
    port = str(free_port())
    models = ["--models-dir" if gguf.is_dir() else "--model", str(gguf)]
    command = ["llama-server", *models, "--host", "127.0.0.1", "--port", port, *flags]
    with serving(command, f"http://127.0.0.1:{port}/health", {}):
        yield f"http://127.0.0.1:{port}"


@contextmanager
def serving(command: list[str], health: str, settings: dict[str, str]) -> Iterator[None]:
    if not shutil.which(command[0]):
        raise UserError(f"{command[0]} is not on the PATH; install it, as `make servers` does")
    with (
        tempfile.TemporaryFile() as log,
        subprocess.Popen(command, env=os.environ | settings, stdout=log, stderr=log) as server,
    ):
        try:
            client, deadline = Client(health, HttpOptions(2, retries=0)), time.monotonic() + PATIENCE
            while not answers(client):
                if server.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    raise RuntimeError(f"{command[0]} did not start:\n{log.read().decode()[-2000:]}")
                time.sleep(0.1)
            yield
        finally:
            server.terminate()


def answers(health: Client) -> bool:
    with suppress(RequestFailed):
        return bool(health.call(""))
    return False


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]
