import pytest

from tests.support.daemon import hwmcp, hwmcp_text
from tests.support.labs import make_lab


@pytest.fixture
def root(tmp_path):
    return make_lab(tmp_path / "lab")


@pytest.mark.parametrize(
    "words", ["audit verify", "audit rebuild-logs", "export", "trace doser-01", "history"]
)
def test_a_lab_without_a_journal_is_told_to_initialise_and_not_called_damaged(root, words):
    code, answer = hwmcp(*words.split(), "--lab", root)
    assert (code, answer["error"]["code"], answer["error"]["hint"]) == (3, "not_found", "Run `hwmcp init`.")
    assert not (root / ".hwmcp").exists()


def test_common_options_may_stand_between_the_words_of_a_command(root):
    code, out, _ = hwmcp_text("type", "--lab", root, "--json", "--agent=list", "new", "Pump")
    assert (code, out[0]) == (0, "{")
    assert (root / "HardwareType" / "Pump" / "type.md").exists()
