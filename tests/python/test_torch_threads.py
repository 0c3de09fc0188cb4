"""Calls on PyTorch's tensors run on its threads. Each test needs a process of its own."""

import subprocess
import sys

START = """
import os, torch, faltung, faltung.torch
def threads(): return set(os.listdir("/proc/self/task"))
torch.set_num_threads(3)
torch.set_grad_enabled(False)
x, w = torch.randn(2, 32, 60, 60), torch.randn(32, 32, 3, 3)
torch.ones(1 << 20).exp()
"""


def run(script):
    subprocess.run([sys.executable, "-c", START + script], check=True, timeout=300)


def test_no_call_starts_threads_unless_it_asks_for_more():
    run("""
before = threads()
y = faltung.conv(x, w)
faltung.Conv(w)(x), faltung.conv_transpose(x, w), faltung.conv_grad_weight(x, y, w.shape)
faltung.im2col(x, 3), faltung.convert(x, torch.float16), faltung.conv(x, w, threads=2)
shared = faltung.torch.conv2d(x, w)
assert threads() == before
assert torch.equal(y, faltung.conv(x, w, threads=4))
assert threads() > before
torch.set_num_threads(1)
assert torch.equal(y, faltung.conv(x, w)) and torch.equal(shared, faltung.torch.conv2d(x, w))
""")


def test_a_forked_child_does_not_wait_for_its_parents_threads_or_locks():
    run("""
import signal
from faltung.torch import _seals
layer = faltung.torch.optimize(torch.nn.Conv2d(32, 32, 3).eval())
expected = [layer(x).numpy(), faltung.conv(x, w).numpy()]
layer.weight.data_ptr()  # breaks the seal, which another thread is just renewing
assert _seals.seal_of(layer.weight)._lock.acquire()
if os.fork() == 0:
    signal.alarm(60)
    results = [layer(x).numpy(), faltung.conv(x, w).numpy()]
    os._exit(0 if all((a == b).all() for a, b in zip(results, expected)) else 1)
assert os.wait()[1] == 0
""")


def test_a_forked_child_may_be_the_first_to_import_faltung():
    script = """
import os, signal, torch
torch.set_num_threads(2)
x, w = torch.ones(1, 32, 24, 24), torch.ones(32, 32, 3, 3)
torch.ones(1 << 20).exp()
if os.fork() == 0:
    signal.alarm(60)
    import faltung
    os._exit(0 if (faltung.conv(x, w).numpy() == 288).all() else 1)
assert os.wait()[1] == 0
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=300)


def test_a_signal_handler_may_save_and_move_the_weights_during_a_long_call():
    run("""
import io, signal
layer = faltung.torch.optimize(torch.nn.Conv2d(256, 256, 3).eval(), math="strict")
x = torch.randn(1, 256, 66, 66)
expected, handled = layer(x), []

def save_and_move(*_):
    torch.save(layer.state_dict(), io.BytesIO())
    layer.share_memory()
    handled.append(True)

signal.signal(signal.SIGALRM, save_and_move)
signal.setitimer(signal.ITIMER_REAL, 0.03)
y = layer(x.expand(8, -1, -1, -1))
while not handled: pass
assert torch.allclose(y, expected, atol=1e-4) and torch.allclose(layer(x), expected, atol=1e-4)
""")
