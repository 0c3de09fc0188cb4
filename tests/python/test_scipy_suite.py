"""SciPy's own tests of `correlate` and `convolve`, as the installed SciPy has them."""

import os
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
import scipy.ndimage

SUITE = Path(scipy.ndimage.__file__).parent / "tests" / "test_filters.py"


@pytest.mark.skipif(not SUITE.exists(), reason="this SciPy, unlike PyPI's, comes without its tests")
def test_scipys_tests_pass(tmp_path):
    report = tmp_path / "report.xml"
    command = [sys.executable, "-m", "pytest", "-q", SUITE, "-k", "correlate or convolve"]
    command += ["-p", "scipy_on_faltung", "-p", "no:cacheprovider", f"--junitxml={report}"]
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    result = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-5000:] + result.stderr
    reached = ElementTree.parse(report).findall(".//property[@value='True']")
    assert len(reached) >= 500
