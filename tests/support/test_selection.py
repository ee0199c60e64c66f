import subprocess
import sys
from pathlib import Path

import pytest

SOME = """
import pytest

def test_quick(): pass
def test_missing(): pytest.skip("Run the installer.")
def test_long(): pass
def test_long_but_kept(): pass
"""
TIERS = """
SLOW_S = 0
LEFT_TO_ALL = {"take long": ["test_some.py::test_long", "!test_some.py::*kept"]}
"""
CONFTEST = """
from tests.selection import Selection, add_options

def pytest_addoption(parser): add_options(parser)
def pytest_configure(config): config.pluginmanager.register(Selection(config))
"""


@pytest.fixture
def run(tmp_path, monkeypatch):
    plugin = Path(__file__).with_name("selection.py").read_text(encoding="utf-8")
    files = {"test_some": SOME, "tiers": TIERS, "conftest": CONFTEST, "selection": plugin, "__init__": ""}
    (tmp_path / "tests").mkdir()
    for name, text in files.items():
        (tmp_path / "tests" / f"{name}.py").write_text(text, encoding="utf-8")
    (tmp_path / "pytest.ini").write_text("[pytest]\ntestpaths = tests\naddopts = -ra", encoding="utf-8")
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")

    def run(*options):
        command = [sys.executable, "-m", "pytest", "--quick", *options]
        return subprocess.check_output(command, cwd=tmp_path, text=True)

    return run


def test_the_quick_tier_says_what_it_left_out_and_what_was_slow(run):
    said = run("-p", "xdist.plugin", "--numprocesses=1")
    for part in (
        "2 passed, 1 skipped",
        "1 take long",
        "Run the installer.",
        "s tests/test_some.py::test_quick",
    ):
        assert part in said


@pytest.mark.parametrize(
    ("options", "passed"), [(["--all"], 3), (["tests/test_some.py"], 3), (["-klong"], 2)]
)
def test_what_is_asked_for_is_run_whatever_its_tier(run, options, passed):
    said = run(*options)
    assert f"{passed} passed" in said
    assert "quick tier" not in said
