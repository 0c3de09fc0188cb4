"""ONNX's own test vectors."""

from pathlib import Path

import numpy as np
import onnx
import pytest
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


def single_node_graphs():
    for path in sorted(DATA.glob("*/*/model.onnx")):
        if any(word in path.parent.name.lower() for word in ("conv", "col2im")):
            graph = onnx.load(path).graph
            if len(graph.node) == 1 and graph.node[0].op_type in OPERATORS:
                yield path.parent, graph


GRAPHS = dict(single_node_graphs())


def test_every_operator_has_vectors():
    assert {graph.node[0].op_type for graph in GRAPHS.values()} == set(OPERATORS)


@pytest.mark.parametrize("folder", GRAPHS, ids=lambda folder: folder.name)
def test_vector(folder):
    def load(name):
        return to_array(onnx.load_tensor(folder / "test_data_set_0" / f"{name}.pb"))

    graph, (node,) = GRAPHS[folder], GRAPHS[folder].node
    values = {tensor.name: to_array(tensor) for tensor in graph.initializer}
    fed = [value.name for value in graph.input if value.name not in values]
    values |= {name: load(f"input_{i}") for i, name in enumerate(fed)}
    attributes = {a.name: onnx.helper.get_attribute_value(a) for a in node.attribute}

    actual = OPERATORS[node.op_type](attributes, *(values[name] for name in node.input))
    expected = load("output_0")
    assert actual.dtype == expected.dtype
    if expected.dtype.kind == "f":
        assert_close(actual, expected, 1e-6)
    else:
        np.testing.assert_array_equal(actual, expected)
