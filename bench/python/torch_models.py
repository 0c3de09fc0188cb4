"""Times whole models: faltung.torch.optimize beside eager PyTorch, torch.compile and ONNX Runtime.

The sides take turns in one process, and each keeps the median of its best turn. The exit status is
1 if a bar is missed.
"""

import copy
import sys
import tempfile
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

# isort: off
from clock import CORES, Run, measure
# isort: on

import torch
import torch._inductor.config
from options import make_parser, parse_with_cases
from torchvision import models  # type: ignore[import-untyped]

import faltung.torch

LAYOUTS = ("first", "last")
IMAGE = (1, 3, 224, 224)
# The older exporter needs TorchScript, and the newer one onnxscript.
ONNX_EXPORT: dict[str, Any] = {"dynamo": not hasattr(torch.jit, "trace"), "external_data": False}


@dataclass(frozen=True)
class Case:
    build: Callable[[], torch.nn.Module]
    shape: tuple[int, ...] = IMAGE
    bar: float | None = None  # on eager's time over ours, each in its faster layout
    training: bool = False


CASES = {
    "resnet18": Case(models.resnet18, bar=1.8),
    "vgg16_features": Case(lambda: models.vgg.make_layers(models.vgg.cfgs["D"]), bar=2.0),
    "r3d_18": Case(models.video.r3d_18, (1, 3, 16, 112, 112), bar=1.8),
    "resnet50": Case(models.resnet50, bar=1.3),
    "mobilenet_v2": Case(models.mobilenet_v2, bar=1.5),
    "efficientnet_b0": Case(models.efficientnet_b0),
    "convnext_tiny": Case(models.convnext_tiny),
    "resnet18_training": Case(models.resnet18, (8, *IMAGE[1:]), bar=1.2, training=True),
}


def runner(model: Any, x: torch.Tensor, training: bool) -> Run:
    if not training:
        return torch.no_grad()(lambda: model(x))
    optimiser = torch.optim.SGD(model.parameters(), lr=1e-3, momentum=0.9)
    labels = torch.arange(len(x))

    def step() -> torch.Tensor:
        optimiser.zero_grad()
        y: torch.Tensor = model(x)
        torch.nn.functional.cross_entropy(y, labels).backward()  # type: ignore[no-untyped-call]
        optimiser.step()
        return y.detach()

    return step


def onnx_runner(model: torch.nn.Module, x: torch.Tensor) -> Run:
    import onnxruntime  # type: ignore[import-untyped]

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads = torch.get_num_threads()
    if 1 < threads <= len(CORES):  # or they would inherit the main thread's one core
        pins = ";".join(str(core + 1) for core in CORES[1:threads])
        options.add_session_config_entry("session.intra_op_thread_affinities", pins)
    with tempfile.NamedTemporaryFile() as file, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(model, (x,), file.name, input_names=["x"], **ONNX_EXPORT)
        session = onnxruntime.InferenceSession(file.name, options)
    return lambda: torch.from_numpy(session.run(None, {"x": x.numpy()})[0])


def prepare(case: Case, peers: bool) -> dict[str, Run]:
    """Each side, warmed up and with its answer checked."""
    torch.manual_seed(0)
    model, x = case.build().train(case.training), torch.randn(case.shape)
    last = torch.channels_last if x.dim() == 4 else torch.channels_last_3d

    def side(layout: str, change: Callable[[Any], Any]) -> Run:
        memory_format = last if layout == "last" else torch.contiguous_format
        twin: Any = copy.deepcopy(model)
        twin = change(twin.to(memory_format=memory_format))
        return runner(twin, x.to(memory_format=memory_format), case.training)

    sides = {f"eager {layout}": side(layout, lambda twin: twin) for layout in LAYOUTS}
    sides |= {f"faltung {layout}": side(layout, faltung.torch.optimize) for layout in LAYOUTS}
    if peers and not case.training:
        sides["compile"] = side("last", torch.compile)
        sides["onnxruntime"] = onnx_runner(model, x)
    with torch._inductor.config.patch(freezing=True):
        answers = {name: run() for name, run in sides.items()}
    for name, answer in answers.items():
        error = (answer - answers["eager first"]).norm() / answers["eager first"].norm()
        if not error < 1e-4:
            raise SystemExit(f"{name} differs from eager PyTorch by {error:.1e} of the norm")
    return sides


def show(name: str, times: dict[str, float], lost: float) -> bool:
    """Prints a row, and tells whether the bar is met."""
    eager, ours = (min(times[f"{s} {layout}"] for layout in LAYOUTS) for s in ("eager", "faltung"))
    bar = CASES[name].bar
    met = bar is None or eager / ours >= bar
    verdict = f" (bar {bar}, {'met' if met else 'MISSED'})" if bar else ""
    columns = ", ".join(f"{side} {ms:.1f}" for side, ms in times.items())
    print(f"{name}: {eager / ours:.2f} times eager{verdict}; others took {lost:.0%} of the machine")
    print(f"  ms: {columns}", flush=True)
    return met


def main() -> int:
    parser = make_parser(__doc__, rounds=3)
    parser.add_argument("--no-peers", action="store_true", help="only eager, which is quicker")
    arguments = parse_with_cases(parser, CASES)

    torch.set_num_threads(arguments.threads)
    print(f"PyTorch {torch.__version__}, {arguments.threads} threads, channels first and last")
    met = [
        show(name, *measure(prepare(CASES[name], not arguments.no_peers), arguments.rounds))
        for name in arguments.cases
    ]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
