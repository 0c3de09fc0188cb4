"""bench, check, explain and info."""

import os
import pty
import subprocess
from pathlib import Path
from typing import Any

import pytest
from program import FALTUNG, call, refusal, report

LAYER = "mb1_ic8oc12_ih10kh3ph1"
QUICK = ["--seconds", "0.002"]


def layers(result: Any) -> Any:
    return [layer for workload in result["workloads"] for layer in workload["layers"]]


def test_bench_figures_agree_with_each_other() -> None:
    Path("net.txt").write_text(f'{LAYER}_n"a*3"\ng12mb1_ic12oc12_ih10kh3ph1_n"b"\n')
    result = report("bench", "net.txt", *QUICK)
    a, b = layers(result)
    assert (a["name"], a["repeats"], a["check"], b["check"]) == ("a", 3, "ok", "ok")
    assert a["algorithm"] != "reference"
    assert a["gflops"] * a["ms"] * 1e6 == pytest.approx(2 * 8 * 12 * 100 * 9)
    assert a["share_of_peak"] == pytest.approx(a["gflops"] / result["peak_gflops"])
    assert result["workloads"][0]["ms"] == pytest.approx(3 * a["ms"] + b["ms"])

    moving = 4 * (2 * 12 * 100 + 12 * 9) / result["memory_gb_per_s"]
    computing = 2 * 12 * 100 * 9 / result["peak_gflops"]
    assert b["limit"] == ("memory" if moving > computing else "compute")
    assert b["share_of_limit"] == pytest.approx(max(moving, computing) / (b["ms"] * 1e6))


def test_no_arguments_checks_and_times_resnet18() -> None:
    rows = [line for line in call().stdout.splitlines() if line.startswith("resnet18:")]
    assert len(rows) == 11
    assert all(row.endswith(" ok") for row in rows)


@pytest.mark.parametrize(
    "flags",
    [
        "--pass grad_input",
        "--pass grad_weight --layout blocked4",
        "--dtype bf16 --layout channels_last",
        "--dtype f16 --pass grad_weight",
        "--dtype f64",
        "--dtype u8",
        "--dtype s8:u8:u8",
        "--dtype f32,s8,f32",
        "--compute-dtype bf16",
    ],
)
def test_every_pass_and_type(flags: str) -> None:
    words = [LAYER, "--algorithm", "reference", *flags.split()]
    assert report("check", *words)["checked"] == 1
    (layer,) = layers(report("bench", *words, *QUICK))
    assert layer["check"] == "ok"
    assert flags.split()[1].replace(":", ",") in layer["problem"]


def test_check_runs_every_candidate_that_explain_lists() -> None:
    (explained,) = layers(report("explain", LAYER))
    offers = {
        offer["solver"]: offer["cycles"] for offer in explained["offers"] if "cycles" in offer
    }
    assert offers[explained["solver"]] == min(offers.values())
    assert explained["solver"] in call("explain", LAYER).stdout

    (checked,) = layers(report("check", LAYER))
    assert [candidate["solver"] for candidate in checked["candidates"]] == list(offers)
    assert all(0 < candidate["error"] <= 1e-5 for candidate in checked["candidates"])


def test_a_layer_that_no_solver_accepts() -> None:
    words = ["mb1_ic8oc8_ih10kh1", "--algorithm", "winograd"]
    assert "winograd" in refusal("bench", *words)
    assert "winograd" in refusal("check", *words)
    assert layers(report("explain", *words))[0]["solver"] is None


def test_batch_filter_and_standard_input() -> None:
    (layer,) = layers(report("explain", "resnet18", "--filter", "18:conv1", "--batch", "8"))
    assert layer["problem"].startswith("mb8_ic3oc64")
    assert len(layers(report("explain", "-", input=f"{LAYER}\n{LAYER}"))) == 2


@pytest.mark.parametrize("name", ["007", "1e3", "null", "a\\b\tc", "\x1b[2J", "Größe {} %s"])
def test_names_stay_text(name: str) -> None:
    Path("net.txt").write_bytes(f'{LAYER}_n"{name}"'.encode())
    assert layers(report("check", "net.txt"))[0]["name"] == name
    shown = name.replace("\x1b", "\\x1b").replace("\t", "\\x09")
    assert f"\n{shown}  " in call("check", "net.txt", encoding="utf-8").stdout


def test_a_name_in_another_encoding_still_gives_json() -> None:
    Path("net.txt").write_bytes(f'{LAYER}_n"Größe"'.encode("cp1252"))
    assert layers(report("explain", "net.txt"))[0]["name"].startswith("Gr\ufffd")


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("bnech resnet18", "'bnech' is not a command"),
        ("check", "name a workload"),
        ("bench resnet19", "resnet18"),
        ("bench absent/net.txt", "no file"),
        ("bench .", "Is a directory"),
        ("bench resnet18 net.txt", "net.txt: line 2"),
        ("bench mb1_ic3oc8_ih9", "lacks kh"),
        ("bench resnet18 --filter fc", "'fc'"),
        ("bench resnet18 --layout blocked4", "multiple of 4"),
        ("bench resnet18 --seconds nan", "--seconds"),
        ("bench resnet18 --pass backward", "grad_input"),
        ("bench resnet18 --isa sse", "avx2"),
        ("bench resnet18 --dtype f32,f32", "three"),
        ("info --fast", "--fast"),
    ],
)
def test_bad_input(words: str, cause: str) -> None:
    Path("net.txt").write_text(f"{LAYER}\nmb1_ic3oc8_ih9kh30\n")
    assert cause in refusal(*words.split())


@pytest.mark.parametrize("command", ["bench", "check"])
def test_too_little_memory_is_found_before_any_work(command: str) -> None:
    result = call(command, LAYER, "mb100000_ic64oc64_ih10000kh1", status=2)
    assert result.stdout == ""
    assert "ih10000kh1: the tensors would take 5120000.00 GB, and this machine has" in result.stderr


def test_a_huge_file_is_refused() -> None:
    with Path("net.txt").open("wb") as file:
        file.truncate(2**28 + 1)
    assert "larger than 256 MiB" in call("bench", "net.txt", status=2).stderr


def test_ignored_options_get_a_note() -> None:
    result = call("explain", "-", input=f"--stag=axb --dt=bf16 {LAYER}")
    assert result.stderr.startswith("faltung: note: -: ignoring --dt, --stag; ")


def test_progress_shows_on_a_terminal_only() -> None:
    words = ["bench", LAYER, "--rounds", "1", "--seconds", "1", "--algorithm", "reference"]
    screen, terminal = pty.openpty()
    subprocess.run([FALTUNG, *words], stdout=subprocess.DEVNULL, stderr=terminal, check=True)
    os.write(terminal, b"end")
    shown = b""
    while not shown.endswith(b"end"):
        shown += os.read(screen, 1 << 16)
    os.close(screen)
    os.close(terminal)
    assert b"round 1 of 1" in shown
    assert shown.endswith(b"\r\x1b[Kend")
    assert call(*words).stderr == ""


def test_info() -> None:
    info = report("info")
    assert 1 <= info["cores"] <= len(os.sched_getaffinity(0))
    assert {"name": "resnet18"} in info["workloads"]
    assert info["processor"] in call("info").stdout
    assert call("--version").stdout.strip() == info["version"]


def with_threads(ours: str, openmps: str) -> dict[str, str]:
    return {**os.environ, "FALTUNG_NUM_THREADS": ours, "OMP_NUM_THREADS": openmps}


@pytest.mark.parametrize(
    ("ours", "openmps", "threads"),
    [("3", "5", 3), ("", "5", 5), ("0", " 7,2", 7), (" 1 ", "", 1), ("", "many", None)],
)
def test_the_environment_sets_the_threads(ours: str, openmps: str, threads: int | None) -> None:
    info = report("info", env=with_threads(ours, openmps))
    assert info["threads"] == (threads or info["cores"])


@pytest.mark.parametrize("value", ["two", "-1", "1.5", "2000"])
def test_a_bad_number_of_threads_is_refused(value: str) -> None:
    line = refusal("explain", "ic1oc1iw4kw1", env=with_threads(value, ""))
    assert "FALTUNG_NUM_THREADS is" in line
