"""Runs the program under test, which the variable FALTUNG names."""

import json
import os
import subprocess
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
FALTUNG = str(Path(os.environ.get("FALTUNG", "build/release/faltung")).resolve())


def call(*words: str, status: int = 0, **options: Any) -> subprocess.CompletedProcess[str]:
    result = subprocess.run(
        [FALTUNG, *words], capture_output=True, text=True, timeout=120, check=False, **options
    )
    assert result.returncode == status, result.stderr
    return result


def report(*words: str, **options: Any) -> Any:
    def refuse(constant: str) -> None:
        raise AssertionError(f"{constant} is not JSON")

    return json.loads(call(*words, "--json", **options).stdout, parse_constant=refuse)


def refusal(*words: str, **options: Any) -> str:
    """The one line with which the program refuses, having left its folder as it was."""
    before = {path: path.read_bytes() for path in Path().iterdir() if path.is_file()}
    (line,) = call(*words, status=2, **options).stderr.splitlines()
    assert line.startswith("faltung: ")
    assert {path: path.read_bytes() for path in Path().iterdir() if path.is_file()} == before
    return line


def files(**arrays: Array) -> list[str]:
    """Saves each array, and returns the flags that name the files."""
    words = []
    for name, array in arrays.items():
        np.save(f"{name}.npy", array)
        words += ["--" + name.replace("_", "-"), f"{name}.npy"]
    return words


def run(flags: str = "", **arrays: Array) -> Array:
    call("run", *files(**arrays), *flags.split(), "--output", "out.npy")
    return np.asarray(np.load("out.npy"))


def noise(*shape: int) -> Array:
    return np.random.default_rng(shape).standard_normal(shape).astype(np.float32)
