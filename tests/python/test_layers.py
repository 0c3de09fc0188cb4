import pickle

import numpy as np

import faltung


def test_a_layer_survives_pickling():
    x, w = np.arange(5, dtype=np.float32).reshape(1, 1, 5), np.ones((1, 1, 2), np.float32)
    layer = pickle.loads(pickle.dumps(faltung.Conv(w)))
    assert layer(x).tolist() == [[[1, 3, 5, 7]]]
