"""Life in a process: threads, forks, signals and exit. Each test starts a Python of its own."""

import os
import subprocess
import sys
import textwrap

import pytest

CPUS = os.sched_getaffinity(0)
needs_two_cpus = pytest.mark.skipif(len(CPUS) < 2, reason="it needs two CPUs")

PRELUDE = """
import os, signal, sys, threading, time
import numpy as np
import faltung

x, w = np.ones((1, 16, 200, 200), np.float32), np.ones((16, 16, 3, 3), np.float32)

def new_threads(call):
    before = set(os.listdir("/proc/self/task"))
    call()
    return [int(thread) for thread in set(os.listdir("/proc/self/task")) - before]

def in_child(work):
    if (child := os.fork()) == 0:
        signal.alarm(60)
        work()
        sys.stdout.flush()
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0
"""


def output_of(program, **variables):
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("OMP_", "KMP_", "GOMP_", "FALTUNG_NUM_"))
    }
    command = [sys.executable, "-W", "ignore", "-c", PRELUDE + textwrap.dedent(program)]
    result = subprocess.run(
        command, env=inherited | variables, capture_output=True, text=True, timeout=300
    )
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout.split()


def test_a_forked_child_finds_its_own_number_of_threads():
    program = """
        layer = faltung.Conv(w)
        def count(): print(1 + len(new_threads(lambda: layer(x))), flush=True)
        def with_variable(value):
            os.environ["OMP_NUM_THREADS"] = value
            count()
        def on_one_cpu():
            del os.environ["OMP_NUM_THREADS"]
            os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
            count()
        count()
        in_child(lambda: with_variable("2"))
        in_child(lambda: with_variable("5"))
        in_child(on_one_cpu)
    """
    assert output_of(program, OMP_NUM_THREADS="3") == ["3", "2", "5", "1"]


BOUND_BY_OPENMP = """
    os.sched_setaffinity(0, {cpus})
    {before}
    import torch
    torch.ones(1000, 1000).add(1)
    workers = new_threads(lambda: faltung.conv(x, w)) or first_workers
    used = set().union(*map(os.sched_getaffinity, [0, *workers]))
    print(1 + len(workers), *sorted(used))
"""


@needs_two_cpus
@pytest.mark.parametrize(
    ("variables", "before"),
    [
        ({"OMP_PROC_BIND": "true", "OMP_PLACES": "threads"}, ""),
        ({"KMP_AFFINITY": "granularity=fine,compact"}, ""),
        (
            {"OMP_PROC_BIND": "true", "OMP_PLACES": "threads"},
            "first_workers = new_threads(lambda: faltung.conv(x, w))",
        ),
    ],
)
def test_openmp_does_not_confine_the_pool_to_the_core_of_the_main_thread(variables, before):
    cpus = sorted(CPUS)[:2]
    printed = output_of(BOUND_BY_OPENMP.format(cpus=cpus, before=before), **variables)
    assert printed == ["2", *map(str, cpus)]


@needs_two_cpus
def test_openmp_does_not_widen_a_mask_that_the_user_set():
    program = BOUND_BY_OPENMP.format(cpus=[max(CPUS)], before="first_workers = []")
    assert output_of(program, OMP_PROC_BIND="true") == ["1", str(max(CPUS))]
