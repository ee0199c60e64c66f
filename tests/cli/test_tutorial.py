"""Follows docs/tutorial.md block by block. Only the installation and the demo are left out."""

import contextlib
import io
import re
import shlex
from pathlib import Path

from tests.support.daemon import Daemon, hwmcp_text

PAGE = Path(__file__).parents[2] / "docs" / "tutorial.md"
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```", re.MULTILINE | re.DOTALL)


class Reader:
    def __init__(self, change_folder):
        self.change_folder, self.token, self.output = change_folder, None, ""

    def type(self, line):
        program, *words = shlex.split(line, comments=True)
        if program == "cd":
            self.change_folder(*words)
            return
        assert program == "hwmcp"
        remark = line.partition("# ")[2]
        words += ["--yes"] if words == ["apply"] else []  # The reader answers at the terminal.
        code, out, err = hwmcp_text(*words, token=self.token if remark == "operator" else None)
        self.output = out + err
        assert code == (int(remark[5:]) if remark.startswith("exit ") else 0), f"{line}\n{self.output}"
        if words[0] == "init":
            self.token = re.search(r"hwmcp_\S+", out)[0]

    def save(self, block):
        heading, _, text = block.partition("\n")
        file = Path(heading.split()[1])
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text, encoding="utf-8")

    def run(self, script):
        with contextlib.redirect_stdout(io.StringIO()) as out:
            exec(script, {})
        self.output = out.getvalue()


def test_the_tutorial_works_as_written(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    reader, daemon = Reader(monkeypatch.chdir), Daemon(tmp_path / "my-lab")
    try:
        for kind, block in BLOCK.findall(PAGE.read_text(encoding="utf-8")):
            if kind == "sh":
                for line in block.splitlines():
                    reader.type(line)
            elif kind in ("markdown", "yaml"):
                reader.save(block)
            elif kind == "python":
                reader.run(block)
            elif kind == "text":
                assert block in reader.output
        assert daemon.pid is None
    finally:
        daemon.stop()
    assert len(daemon.run("export", "peeler-01")[1]["actions"]) == 1


def test_the_tutorial_s_links_lead_somewhere():
    links = re.findall(r"\]\(([^)#]+)", PAGE.read_text(encoding="utf-8"))
    assert links
    assert [link for link in links if not (PAGE.parent / link).exists()] == []
