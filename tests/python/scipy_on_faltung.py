"""A pytest plugin under which SciPy's `correlate` and `convolve` are Faltung's.

It lets errors and warnings have any wording, and changes nothing else in SciPy's tests.
"""

from unittest import mock

import pytest

from faltung import ndimage


def correlate_or_convolve(input, weights, output, mode, cval, origin, convolution, axes):
    function = ndimage.convolve if convolution else ndimage.correlate
    return function(input, weights, output, mode, cval, origin, axes=axes)


def in_any_words(expectation):
    return lambda *types, match=None, **keywords: expectation(*types, **keywords)


@pytest.fixture(autouse=True)
def on_faltung(monkeypatch, record_property):
    # SciPy's tests look its public functions up in tables, so their common body is replaced.
    body = mock.Mock(wraps=correlate_or_convolve)
    monkeypatch.setattr("scipy.ndimage._filters._correlate_or_convolve", body)
    monkeypatch.setattr(pytest, "raises", in_any_words(pytest.raises))
    monkeypatch.setattr(pytest, "warns", in_any_words(pytest.warns))
    yield
    record_property("reached_faltung", body.called)
