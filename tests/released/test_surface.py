import pytest

from tests.released import surface


@pytest.fixture(scope="module")
def current():
    return surface.current()


def test_nothing_that_was_released_has_gone(current):
    # An argument may become optional.
    assert {line for line in surface.released() - current if f"{line}?" not in current} == set()


def test_what_is_added_is_added_on_purpose(current):
    assert current - surface.released() == set(), "Run `python -m tests.released.surface`: it stays for good."
