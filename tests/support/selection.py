"""The pytest plugin that picks the quick tier, and says what a run left out."""

import os
from collections import Counter
from fnmatch import fnmatchcase

import pytest

from tests.tiers import LEFT_TO_ALL, SLOW_S


def add_options(parser):
    parser.addoption("--quick", action="store_true", help="the quick tier, unless tests are named")
    parser.addoption("--all", action="store_false", dest="quick", help="every test; undoes --quick")


def matches(node_id, pattern):
    return fnmatchcase(node_id, f"tests/{pattern.removeprefix('!')}*")


def reason_to_leave(node_id):
    for reason, patterns in LEFT_TO_ALL.items():
        fitting = [pattern for pattern in patterns if matches(node_id, pattern)]
        if fitting and not fitting[-1].startswith("!"):
            return reason
    return None


def workers(config):
    """More than there are cores, since tests wait a lot. A single file needs none."""
    files = {each.partition("::")[0] for each in config.args}
    if len(files) == 1 and files.pop().endswith(".py"):
        return 0
    return min(4, (os.cpu_count() or 1) + (2 if config.option.quick else 1))


class Selection:
    def __init__(self, config):
        option = config.option
        named = config.args_source == config.ArgsSource.ARGS or option.keyword or option.markexpr or option.lf
        self.quick = option.quick and not named
        self.left, self.seconds = Counter(), Counter()

    def pytest_collection_modifyitems(self, config, items):
        if not self.quick:
            return
        reasons = {item: reason_to_leave(item.nodeid) for item in items}
        self.left = Counter(filter(None, reasons.values()))
        config.hook.pytest_deselected(items=[item for item in items if reasons[item]])
        items[:] = [item for item in items if not reasons[item]]
        # Under xdist only the workers collect.
        getattr(config, "workeroutput", {})["left"] = dict(self.left)

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node):
        self.left = getattr(node, "workeroutput", {}).get("left", self.left)

    def pytest_runtest_logreport(self, report):
        self.seconds[report.nodeid] += report.duration

    def pytest_terminal_summary(self, terminalreporter):
        say = terminalreporter.line
        terminalreporter.section("not run")
        skipped = len(terminalreporter.stats.get("skipped", []))
        say(
            f"{skipped} skipped, each for the reason that is listed here." if skipped else "None was skipped."
        )
        if not self.quick:
            return
        say(f"This was the quick tier. `python run.py test --all` also runs {sum(self.left.values())} tests:")
        for reason, count in self.left.items():
            say(f"{count:5} {reason}")
        if slow := [(test, seconds) for test, seconds in self.seconds.most_common(10) if seconds > SLOW_S]:
            terminalreporter.section("slow for the quick tier: speed it up, or list it in tests/tiers.py")
            for test, seconds in slow:
                say(f"{seconds:5.0f} s {test}")
