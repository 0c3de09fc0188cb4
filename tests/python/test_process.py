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


def test_a_child_can_use_a_layer_that_other_threads_were_in():
    program = """
        layer, small = faltung.Conv(w), x[..., :3, :3]
        def serve():
            while True: layer(small)
        def check():
            assert (layer(small) == 144).all()
        for _ in range(3):
            threading.Thread(target=serve, daemon=True).start()
        for _ in range(100):
            in_child(check)
    """
    output_of(program)


@pytest.mark.parametrize(
    "call",
    [
        "faltung.conv(x, w)",
        "faltung.conv(x[..., : 3 + count % 190, : 3 + count // 190 % 190], w[:1])",
        "faltung.ndimage.correlate(x[0, 0], x[0, 0, :40, :40])",
    ],
)
def test_python_exits_while_a_daemon_thread_is_in_a_call(call):
    program = f"""
        import itertools
        called = threading.Event()
        def serve():
            for count in itertools.count():
                {call}
                called.set()
        class SlowToGo:  # gives the thread time to ask for the GIL during the exit
            def __del__(self, sleep=time.sleep): sleep(0.1)
        sys.modules["slow_to_go"] = SlowToGo()
        threading.Thread(target=serve, daemon=True).start()
        called.wait()
    """
    output_of(program)


# Each would take hours, so only an interruption lets its test end.
ENDLESS = {
    "layer": "layer(endless(1, 16, 10**7, 10**4))",
    "long sums": "faltung.conv(endless(1, 10**5, 10**6), endless(1, 10**5, 999), threads=1)",
    "weight gradient": "faltung.conv_grad_weight(*[endless(10**11, 16, 64)] * 2, (16, 16, 1))",
    "tensors": "faltung.conv_grad_bias(torch.ones(1).expand(10**11, 16, 64))",
    "reference": "faltung.conv_grad_bias(endless(10**11, 2, 64), algorithm='reference')",
    "filter": "faltung.ndimage.correlate(endless(10**7), endless(3 * 10**6))",
}


@pytest.mark.parametrize("case", ENDLESS)
def test_ctrl_c_interrupts_a_call_and_leaves_the_layer_usable(case):
    program = f"""
        def endless(*shape): return np.broadcast_to(np.float32(1), shape)
        {"import torch" if case == "tensors" else ""}
        layer = faltung.Conv(endless(1, 16, 500, 500), stride=100, math="strict")
        threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGINT]).start()
        signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            {ENDLESS[case]}
        except KeyboardInterrupt:
            print(*layer(endless(1, 16, 500, 600)).astype(int).flat)
    """
    assert output_of(program) == ["4000000"] * 2


def test_a_signal_handler_that_does_not_raise_runs_during_the_call_and_changes_nothing():
    program = """
        rows = np.broadcast_to(np.float32(1), (1, 16, 200, 10**4))
        out = np.zeros((1, 16, 198, 10**4 - 2), np.float32)
        seen = []
        def handler(*_):
            tiny = np.float32(1e-40) * np.float32(1)
            seen.append(tiny > 0 and (faltung.conv(x[..., :3, :3], w) == 144).all())
        signal.signal(signal.SIGALRM, handler)
        signal.setitimer(signal.ITIMER_REAL, 0.01, 0.01)
        faltung.conv(rows, w, out=out, algorithm="direct", isa="portable")
        signal.setitimer(signal.ITIMER_REAL, 0)
        print(len(seen) > 0, all(seen), (out == 144).all())
    """
    assert output_of(program) == ["True"] * 3
