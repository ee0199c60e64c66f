import shutil
import subprocess

import pytest

from hardware_mcp import catalog
from hardware_mcp.model.errors import Refused
from hardware_mcp.onboarding import installer, type_source
from tests.support.labs import edit

needs_git = pytest.mark.skipif(not shutil.which("git"), reason="needs git")


@pytest.fixture
def source(tmp_path):
    folder = installer.new(tmp_path / "theirs", "Mixer")
    (folder / "experience.md").write_text("# 经验\n", encoding="utf-8")
    code = f"open({str(tmp_path / 'ran')!r}, 'w')\n"
    (folder / "simulation" / "simulator.py").write_text(code, encoding="utf-8")
    return folder


@pytest.fixture(params=["folder", pytest.param("git", marks=needs_git)])
def add(request, source, tmp_path):
    def by_git():
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        for command in (["init"], ["add", "."], ["commit", "-m", "type"]):
            subprocess.run(["git", *identity, *command], cwd=source, check=True, capture_output=True)
        return source.as_uri()

    (tmp_path / "lab").mkdir()
    return lambda: installer.add(tmp_path / "lab", by_git() if request.param == "git" else str(source))


@pytest.mark.parametrize("name", ["Stirrer", "搅拌器", "007"])
def test_a_new_type_passes_check(tmp_path, name):
    assert installer.new(tmp_path, name) == tmp_path / "HardwareType" / name
    assert catalog.check(tmp_path) == []


@pytest.mark.parametrize("name", ["", "../up", "a b", "NUL", ".hidden", "x\ny: 1", "x" * 65, "xpeel"])
def test_a_bad_or_taken_name_makes_nothing(tmp_path, name):
    with pytest.raises(Refused):
        installer.new(tmp_path, name)
    assert list(tmp_path.iterdir()) == []


def test_an_added_type_brings_its_experience_and_nothing_in_it_runs(add, source, tmp_path):
    assert type_source.read(str(add())) == type_source.read(str(source))
    assert (tmp_path / "lab/HardwareType/Mixer/experience.md").is_file()
    assert not (tmp_path / "ran").exists()


def test_nothing_is_overwritten(add, tmp_path):
    mine = installer.new(tmp_path / "lab", "mixer")
    with pytest.raises(Refused, match="already exists"):
        add()
    assert not (mine / "experience.md").exists()


@pytest.mark.parametrize("flaw", ["link", "MiB", "speed_rmp", "type.md"])
def test_a_flawed_type_leaves_nothing_behind(add, source, tmp_path, monkeypatch, flaw):
    if flaw == "link":
        try:
            (source / "manual.md").symlink_to(source / "type.md")
        except OSError:
            pytest.skip("links cannot be made here")
    elif flaw == "MiB":
        monkeypatch.setattr(type_source, "MAX_BYTES", 100)
    elif flaw == "type.md":
        (source / "type.md").unlink()
    else:
        edit(source / "safety.yaml", "speed_rpm", flaw)
    with pytest.raises(Refused, match=flaw):
        add()
    assert list((tmp_path / "lab").iterdir()) == []


def test_a_type_may_bring_as_many_files_as_the_limit_says(source, monkeypatch):
    monkeypatch.setattr(type_source, "MAX_FILES", len(list(source.rglob("*"))))
    assert "type.md" in type_source.read(str(source))
    (source / "one-more").mkdir()
    with pytest.raises(Refused, match="files and folders"):
        type_source.read(str(source))


@pytest.mark.parametrize("text", ["--upload-pack=x", "ext::x", "ssh://-oProxyCommand=x", "-u@x:y"])
def test_what_is_no_plain_url_never_reaches_git(tmp_path, text, monkeypatch):
    monkeypatch.setattr(subprocess, "run", lambda *_, **__: pytest.fail("git was run"))
    with pytest.raises(Refused, match="neither a folder nor a git URL"):
        installer.add(tmp_path, text)
