"""An option that was meant to make a request safer is never ignored."""

import pytest

from tests.support.daemon import hwmcp_text


@pytest.mark.parametrize("words", [["--read-only=on"], ["--read-only", "on"], ["--readonly"]])
def test_another_spelling_of_read_only_stops_the_start(lab, words):
    assert hwmcp_text("mcp", "--lab", lab, *words)[:2] == (2, "")
