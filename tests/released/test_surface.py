import pytest

from tests.released import surface


@pytest.fixture(scope="module")
def current():
    return surface.current()


def test_nothing_that_was_released_has_gone(current):
    names, results = current
    # An argument may become optional.
    assert {line for line in surface.released() - names - results if f"{line}?" not in names} == set()


def test_what_is_added_is_added_on_purpose(current):
    names, results = current
    added = (names | surface.documented(results)) - surface.released()
    assert added == set(), "Run `python -m tests.released.surface`: it stays for good."
