"""ONNX's own test vectors."""

import importlib
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx.backend.test.case import node as node_cases
from onnx.numpy_helper import to_array
from oracle import assert_close

import faltung

DATA = Path(onnx.__file__).parent / "backend/test/data"
RULES = {b"VALID": "valid", b"SAME_UPPER": "same", b"SAME_LOWER": "same_lower"}


def geometry(attributes):
    pads = attributes.get("pads", [0, 0])
    cells = list(zip(pads[: len(pads) // 2], pads[len(pads) // 2 :], strict=True))
    return {
        "stride": attributes.get("strides", 1),
        "dilation": attributes.get("dilations", 1),
        "groups": attributes.get("group", 1),
        "padding": RULES.get(attributes.get("auto_pad"), cells),
    }


def conv(attributes, *inputs):
    return faltung.conv(*inputs, **geometry(attributes))


def conv_transpose(attributes, *inputs):
    own = {key: attributes[key] for key in ("output_padding", "output_shape") if key in attributes}
    return faltung.conv_transpose(*inputs, **own, **geometry(attributes))


def col2im(attributes, columns, image_shape, kernel):
    shape = (len(columns), columns.shape[1] // kernel.prod(), *image_shape)
    return faltung.col2im(columns, shape, kernel, **geometry(attributes))


def conv_integer(attributes, x, w, x_zero_point=0, w_zero_point=0):
    zero_points = {"x_zero_point": x_zero_point, "w_zero_point": w_zero_point}
    return faltung.conv_integer(x, w, **zero_points, **geometry(attributes))


def qlinear_conv(attributes, x, x_scale, x_zero, w, w_scale, w_zero, y_scale, y_zero, bias=None):
    return faltung.QuantizedConv(
        w, bias, x_scale=x_scale, x_zero_point=x_zero, w_scale=w_scale, w_zero_point=w_zero,
        y_scale=y_scale, y_zero_point=y_zero, y_dtype=y_zero.dtype,
        **geometry(attributes),
    )(x)  # fmt: skip


OPERATORS = {
    "Conv": conv,
    "ConvTranspose": conv_transpose,
    "Col2Im": col2im,
    "ConvInteger": conv_integer,
    "QLinearConv": qlinear_conv,
}


def generated_cases():
    """Importing an operator's module makes its cases. Collecting all of ONNX's is slow."""
    for operator in OPERATORS:
        importlib.import_module(f"{node_cases.__name__}.{operator.lower()}")
    for case in node_cases._NodeTestCases:
        inputs, (expected, *_) = case.data_sets[0]
        yield case.name, case.model.graph, inputs, expected


def stored_cases():
    """Layers exported from PyTorch, which ONNX ships only before 1.24."""
    for folder in sorted(DATA.glob("pytorch-*/*[cC]onv*")):
        files = sorted(folder.glob("test_data_set_0/*.pb"))
        *inputs, expected = (to_array(onnx.load_tensor(file)) for file in files)
        yield folder.name, onnx.load(folder / "model.onnx").graph, inputs, expected


CASES = {
    name: (graph, inputs, expected)
    for name, graph, inputs, expected in (*generated_cases(), *stored_cases())
    if len(graph.node) == 1 and graph.node[0].op_type in OPERATORS
}


def test_every_operator_has_vectors():
    assert {graph.node[0].op_type for graph, *_ in CASES.values()} == set(OPERATORS)


@pytest.mark.parametrize("case", CASES)
def test_vector(case):
    graph, inputs, expected = CASES[case]
    (node,) = graph.node
    values = {tensor.name: to_array(tensor) for tensor in graph.initializer}
    fed = [value.name for value in graph.input if value.name not in values]
    values |= dict(zip(fed, map(np.asarray, inputs), strict=True))
    attributes = {a.name: onnx.helper.get_attribute_value(a) for a in node.attribute}

    actual = OPERATORS[node.op_type](attributes, *(values[name] for name in node.input))
    assert actual.dtype == expected.dtype
    if expected.dtype.kind == "f":
        assert_close(actual, expected, 1e-6)
    else:
        np.testing.assert_array_equal(actual, expected)
