"""Builds and starts a Go program that never rests."""

import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest

from schedleak.bench.builds import toolchain


@pytest.fixture(scope="session")
def busy_binary(tmp_path_factory):
    folder = tmp_path_factory.mktemp("busy")
    with toolchain.working("Building a busy program", folder) as go:
        arguments = [*toolchain.BUILD_FLAGS, "-ldflags=-s -w", "-o", folder / "busy", "main.go"]
        go.run(Path(__file__).parent / "busy", "build", *arguments, env={"CGO_ENABLED": "0"})
    return folder / "busy"


@pytest.fixture
def busy(busy_binary):
    with ExitStack() as stack:

        def start(*args, before=()):
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            process = stack.enter_context(subprocess.Popen([*before, busy_binary, *args], text=True, **pipes))
            stack.callback(process.kill)
            if process.stdout.readline() != "ready\n":
                pytest.skip(f"{before} cannot start a program here")
            return process

        yield start
