"""Reading and writing .npy files."""

import contextlib
import io
import os
import resource
import signal
import struct
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
from oracle import assert_close, conv
from program import FALTUNG, Array, call, files, noise, refusal

# More elements than the reader converts at a time.
X, W = (noise(1, 3, 90, 70) * 20 + 100).round().clip(0, 127), noise(2, 3, 3, 3)


def words(output: str = "y.npy", source: str = "x.npy") -> list[str]:
    return ["run", "--input", source, *files(weights=W), "--output", output]


def saved(array: Array, version: tuple[int, int] | None = None) -> bytes:
    buffer = io.BytesIO()
    np.lib.format.write_array(buffer, array, version)
    return buffer.getvalue()


def with_header(text: str) -> bytes:
    return b"\x93NUMPY\x01\x00" + struct.pack("<H", len(text)) + text.encode() + bytes(64)


def with_shape(shape: str) -> bytes:
    return with_header(f"{{'descr': '<f4', 'fortran_order': False, 'shape': {shape}}}")


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_versions(version: tuple[int, int]) -> None:
    Path("x.npy").write_bytes(saved(X, version))
    assert call(*words()).stderr == ""
    assert_close(np.load("y.npy"), conv(X, W))


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize(
    "dtype", ["<f4", ">f4", "<f8", ">f8", ">f2", "u1", "i1", ">u2", "<i2", ">i4", "<i8", "<u8", "?"]
)
def test_types_and_orders(dtype: str, order: str) -> None:
    x = np.array(X if "u" in dtype else X - 100, dtype, order=order)
    np.save("x.npy", x)
    notice = f"faltung: note: x.npy holds {x.dtype.name}; converted to f32\n"
    assert call(*words()).stderr == ("" if x.dtype.name == "float32" else notice)
    assert_close(np.load("y.npy"), conv(x, W))


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("descr", ["<V2", "|V2"])
def test_bfloat16_as_ml_dtypes_saves_it(descr: str, order: str) -> None:
    x = (X - 100) / 64  # which bfloat16 holds exactly
    upper_halves = np.array(x.view(np.uint32) >> 16, "<u2", order=order)
    Path("x.npy").write_bytes(saved(upper_halves).replace(b"<u2", descr.encode(), 1))
    assert call(*words()).stderr == "faltung: note: x.npy holds bfloat16; converted to f32\n"
    assert_close(np.load("y.npy"), conv(x, W))
    assert call(*words(), "--dtype", "bf16,f32,f32").stderr == ""
    assert_close(np.load("y.npy"), conv(x, W))


def test_pipes() -> None:
    command = [FALTUNG, *words("/dev/stdout", "/dev/stdin")]
    result = subprocess.run(command, input=saved(X), capture_output=True, check=True)
    y = np.load(io.BytesIO(result.stdout))
    assert len(result.stdout) == len(saved(y))
    assert_close(y, conv(X, W))
    result = subprocess.run(command, input=saved(X)[:-1], capture_output=True, check=False)
    assert (result.returncode, result.stdout) == (2, b"")
    assert b"truncated" in result.stderr


@pytest.mark.parametrize("length", [3, 7, 9, 60, 128, 129, -1])
def test_truncated(length: int) -> None:
    Path("x.npy").write_bytes(saved(X)[:length])
    assert "--input x.npy: the file is truncated" in refusal(*words())


BAD_FILES = {
    "is empty": b"",
    "not a .npy file": b"1,2,3\n4,5,6\n",
    ".npz": b"PK\x03\x04" + bytes(40),
    "version is 4": b"\x93NUMPY\x04\x00" + bytes(40),
    "claims 4294967295 bytes": b"\x93NUMPY\x02\x00\xff\xff\xff\xff",
    "'<c8'": saved(X.astype("<c8")),
    "'|O'": saved(np.array([None])),
    "'<U1'": saved(np.array(["a"], "<U1")),
    "'|V1'": saved(np.zeros(3, "V1")),
    "structured": saved(np.zeros(3, [("a", "f4")])),
    "7 dimensions": saved(np.zeros((1,) * 7)),
    "1e+300": saved(np.full(X.shape, 1e300)),
    "takes 4000000000000 bytes, but only 64": with_shape("(1, 1, 1000000, 1000000)"),
    "truncated": with_shape(f"(1, 4, {2**62}, {2**62})"),
    "is -3; it must be at least 0": with_shape("(1, -3, 4, 4)"),
    "64 bits": with_shape(f"(1, {2**70})"),
    "lacks 'shape'": with_header("{'descr': '<f4', 'fortran_order': False}"),
    "damaged": with_header("{'descr': '<f4', 'shape': (1, 2"),
}


@pytest.mark.parametrize("cause", BAD_FILES)
def test_bad_files(cause: str) -> None:
    Path("x.npy").write_bytes(BAD_FILES[cause])
    assert cause in refusal(*words())


def test_bad_outputs() -> None:
    np.save("x.npy", X)
    assert "No such file or directory" in refusal(*words("absent/y.npy"))
    assert "is a folder" in refusal(*words("."))


@pytest.mark.parametrize("name", ["y.png", "y.CSV", "y.npz", "y.npy.gz"])
def test_a_name_that_promises_another_format_is_refused(name: str) -> None:
    np.save("x.npy", X)
    assert f"--output is {name}, but the result is written in NumPy's" in refusal(*words(name))


@pytest.mark.parametrize("name", ["Y.NPY", "y", "v1.2/y"])
def test_other_names_are_written_as_they_are_given(name: str) -> None:
    np.save("x.npy", X)
    Path(name).parent.mkdir(exist_ok=True)
    call(*words(name))
    assert_close(np.load(name), conv(X, W))


def test_a_failed_write_keeps_the_old_file() -> None:
    def limit_file_size() -> None:
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    np.save("x.npy", X)
    np.save("y.npy", [1, 2, 3])
    assert "cannot write" in refusal(*words(), preexec_fn=limit_file_size)


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_leaves_no_temporary_file(ending: signal.Signals) -> None:
    np.save("y.npy", [1, 2, 3])
    os.mkfifo("unread")  # at which the program waits, with y.npy written under another name
    command = [FALTUNG, "run", *files(input=X, grad_output=conv(X, W)), "--pass", "grad_weight"]
    command += ["--weight-shape", "2,3,3,3", "--output", "y.npy", "--grad-bias", "unread"]
    before = set(Path().iterdir())

    def has_written() -> bool:
        with contextlib.suppress(FileNotFoundError):
            return any(path.stat().st_size > 0 for path in set(Path().iterdir()) - before)
        return False

    def take_default_action() -> None:
        signal.signal(ending, signal.SIG_DFL)

    with subprocess.Popen(command, preexec_fn=take_default_action) as program:
        while program.poll() is None and not has_written():
            time.sleep(0.01)
        program.send_signal(ending)
    assert program.returncode == -ending
    assert set(Path().iterdir()) == before
    assert np.load("y.npy").tolist() == [1, 2, 3]


def test_overwrites_its_input_through_a_link_and_keeps_the_permissions() -> None:
    np.save("x.npy", X)
    Path("x.npy").chmod(0o600)
    Path("link.npy").symlink_to("x.npy")
    call(*words("link.npy"))
    assert_close(np.load("x.npy"), conv(X, W))
    assert Path("x.npy").stat().st_mode & 0o777 == 0o600
    assert sorted(path.name for path in Path().iterdir()) == ["link.npy", "weights.npy", "x.npy"]
