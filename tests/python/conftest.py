import os

import pytest
import torch
from hypothesis import HealthCheck, settings

# FALTUNG_TEST_PROBLEMS asks for a longer search, with new examples on every run.
_examples = os.environ.get("FALTUNG_TEST_PROBLEMS")
settings.register_profile(
    "faltung",
    max_examples=int(_examples or 200),
    derandomize=_examples is None,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("faltung")


@pytest.fixture
def seed():
    torch.manual_seed(0)


@pytest.fixture
def inference(seed):
    with torch.no_grad():
        yield
