"""Each benchmark prints its figures beside its target, and fails if it misses the target."""

import pytest

from tests.conftest import empty_cache, matcher_weights, real_data  # noqa: F401

_lines = []


@pytest.fixture
def report(request):
    def add(line):
        _lines.append(f"{request.node.name}: {line}")

    return add


def pytest_terminal_summary(terminalreporter):
    terminalreporter.section("figures")
    for line in _lines:
        terminalreporter.write_line(line)
