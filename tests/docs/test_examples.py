"""The manual's examples that need no instrument. Those that need one are run by the tests of their area."""

import re
import shlex

from hardware_mcp.catalog import check
from tests.bridges.howto import DOCS, lab_from
from tests.support.daemon import hwmcp_text

COMMAND = re.compile(r"(?m)^\s*hwmcp (.*?)(?: -- .*| &&.*| \\)?$")


def test_every_command_in_an_example_exists_with_its_options():
    pages = [page.read_text(encoding="utf-8") for page in DOCS.glob("*.md")]
    blocks = re.findall(r"(?ms)^```(?:sh|console)\n(.*?)^```", "\n".join(pages))
    lines = COMMAND.findall("\n".join(blocks))
    assert len(lines) > 80
    for line in lines:
        words = shlex.split(line, comments=True)
        code, usage, _ = hwmcp_text(*words[:2], "--help")
        assert code == 0, line
        assert {word for word in words if word.startswith("--")} <= set(re.findall(r"--[\w-]+", usage)), line


def test_the_examples_of_limits_rules_and_classes_pass_the_check(tmp_path):
    for example in ("limits", "rules", "class"):
        lab_from(example, tmp_path)
    (tmp_path / "HardwareInstance/hotplate-01/connection.yaml").write_text(
        "simulated: true\n", encoding="utf-8"
    )
    assert check(tmp_path) == []
