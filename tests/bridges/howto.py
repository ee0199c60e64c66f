"""Makes a lab of the files that a how-to shows."""

import re
from pathlib import Path

HOW_TO = Path(__file__).parents[2] / "docs" / "how-to"
_FILE = re.compile(
    r"^```\w*\n(?:# |<!-- )(Hardware\S+|lab\.yaml)(?: -->)?\n(.*?)^```", re.MULTILINE | re.DOTALL
)


def lab_from(page, root):
    """Write each fenced block of the page whose first line is a comment with a path. Gives `root`."""
    files = _FILE.findall((HOW_TO / page).read_text(encoding="utf-8"))
    assert files, f"{page} shows no file"
    for path, text in files:
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text(text, encoding="utf-8")
    return root
