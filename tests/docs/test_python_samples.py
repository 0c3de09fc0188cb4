"""The manual's Python. `make test-python` runs this, since it needs the package."""

import doctest

import pytest
from samples import by_page

PAGES = by_page("python", "pycon")


def run_session(sample, variables):
    session = doctest.DocTestParser().get_doctest(
        sample.code, variables, "", sample.page, sample.line
    )
    failed, attempted = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(session)
    assert (failed, attempted > 0) == (0, True), sample


@pytest.mark.parametrize("page", PAGES)
def test_python(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    variables = {}
    for sample in PAGES[page]:
        exec(sample.given, variables)
        if sample.language == "pycon":
            run_session(sample, variables)
            continue
        code = compile("\n" * (sample.line - 1) + sample.code, page, "exec")
        if not sample.excuse:
            exec(code, variables)
    if excuses := [f"{sample}: {sample.excuse}" for sample in PAGES[page] if sample.excuse]:
        pytest.skip(f"only compiled: {'; '.join(excuses)}")
