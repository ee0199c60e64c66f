from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hardware_mcp.experience import files
from hardware_mcp.experience.entries import PARTS, Entry, render
from hardware_mcp.experience.parser import parse
from hardware_mcp.experience.proposals import checked
from hardware_mcp.model.errors import Refused
from tests.experience.lessons import LESSON, file_of
from tests.support.labs import make_lab

CHINESE = ("现象", "排查", "结论", "建议", "来源")
LAYOUTS = [
    "- **{}:** {}",
    "* **{}**: {}",
    "{}: {}",
    "{}：{}",
    "**{}：**{}",
    "1. {} : {}",
    "  + __{}__： {}",
    "*{}:* {}",
    "【{}】{}",
    "#### {}\n\n{}\n",
    "**{}**\n{}\n",
    "- **{}: {}**",
]


@pytest.mark.parametrize(
    "heading",
    ["# {}", "##{}", "###### {} ##", "## **{}**", "**{}**", "{}", "- {}", "* **{}**", "{}\n===", "标题：{}"],
)
def test_entries_are_read_however_they_are_typed(heading):
    for layout in LAYOUTS:
        for labels in (PARTS, [part.upper() for part in PARTS], CHINESE):
            lessons = [LESSON, LESSON | {"title": "第二条"}]
            text = "# Experience\n\n" + "\n\n".join(
                heading.format(lesson["title"])
                + "\n"
                + "\n".join(
                    layout.format(label, lesson[part]) for label, part in zip(labels, PARTS, strict=True)
                )
                for lesson in lessons
            )
            document = parse(text)
            assert [entry.texts() for entry in document.entries] == lessons, text
            assert (document.warnings, document.free_text) == ([], "")


@pytest.mark.parametrize("label", ["{zh} ({en})", "{zh} / {en}", "**{zh} {en}**", "{en}/{zh}", "{zh}{en}"])
def test_a_label_may_be_in_both_languages(label):
    lines = [f"- {label.format(zh=zh, en=en)}: {LESSON[en]}" for zh, en in zip(CHINESE, PARTS, strict=True)]
    [entry] = parse("\n".join([f"## {LESSON['title']}", *lines])).entries
    assert entry.texts() == LESSON


def test_two_labels_of_one_language_are_only_words():
    [entry] = parse("## T\nPhenomenon: Drips.\nSource title: none\n建议来源：手册").entries
    assert entry.phenomenon == "Drips.\nSource title: none\n建议来源：手册"


def test_free_text_is_kept_and_parts_may_have_several_lines():
    entry = Entry(**LESSON | {"recommendation": "First:\n\n- wet it\n- wait"})
    document = parse(
        f"# Experience\n\nAsk Bench 2.\n\n{render(entry)}\nSpare tips: drawer 3.\n\n## To do\nOil it."
    )
    assert [each.texts() for each in document.entries] == [entry.texts()]
    assert document.free_text == "Ask Bench 2.\n\nSpare tips: drawer 3.\n\n## To do\nOil it."


def test_code_and_comments_hold_no_entries_and_hide_none_when_left_open():
    template, real = render(Entry(**LESSON | {"title": "Template"})), render(Entry(**LESSON))
    for before in (f"<!--\n{template}-->", f"```\n{template}```", "<!-- oops", "```"):
        assert [entry.title for entry in parse(f"{before}\n\n{real}").entries] == [LESSON["title"]]


def test_a_half_written_entry_is_a_warning_and_hides_nothing(tmp_path):
    file = file_of(make_lab(tmp_path))
    file.write_text("## Half\n现象：漏液\n\n" + render(Entry(**LESSON)), encoding="utf-8-sig", newline="\r\n")
    assert [entry.title for entry in files.read(file).entries] == ["Half", LESSON["title"]]
    (warning,) = files.warnings(tmp_path)
    assert (warning.file, warning.line) == ("HardwareInstance/doser-01/experience.md", 1)
    assert "investigation, conclusion, recommendation, source" in warning.message


@pytest.mark.parametrize("encoding", ["gbk", "utf-16", "utf-16-le"])
def test_another_encoding_is_named_and_never_written_into(tmp_path, encoding):
    file = file_of(make_lab(tmp_path))
    file.write_bytes(before := render(Entry(**LESSON)).encode(encoding))
    assert "UTF-8" in files.warnings(tmp_path)[0].message
    with pytest.raises(Refused, match="UTF-8"):
        files.append(file, Entry(**LESSON))
    assert file.read_bytes() == before


PIECES = [
    "## x",
    "- **Source:** y",
    "来源：",
    "Retires: Old",
    "Phenomenon",
    "**b**",
    "```",
    "<!--",
    "-->",
    "---",
]
PIECES += [
    "===",
    "\n",
    "\n\n",
    "\r",
    "\u2028",
    " ",
    "#",
    "\\",
    "<",
    ">",
    "word",
    "Title:",
    "*",
    "Experience",
    "【",
]
TEXTS = st.lists(st.sampled_from(PIECES), min_size=1, max_size=8).map("".join).filter(str.strip)


@given(st.fixed_dictionaries(dict.fromkeys(LESSON, TEXTS)), st.sampled_from(["", "```\n", "<!--\n"]))
def test_no_text_in_a_proposal_can_forge_or_hide_an_entry(parts, left_open):
    old, new = Entry(**LESSON), checked(Entry(**parts))
    entries = parse(left_open + "\n".join(map(render, (old, new, old)))).entries
    assert [replace(entry, line=0) for entry in entries] == [old, new, old]


def test_appending_keeps_every_byte_and_the_line_ends(tmp_path):
    file = tmp_path / "experience.md"
    file.write_bytes(before := "\ufeffnotes  \r\nno last line end".encode())
    files.append(file, Entry(**LESSON))
    after = file.read_bytes()
    assert after.startswith(before)
    assert after.count(b"\n") == after.count(b"\r\n")
    assert files.read(file).entries[0].texts() == LESSON


@pytest.mark.parametrize(("over", "codes"), [(0, []), (1, ["unreadable"])])
def test_a_file_has_at_most_8_mib(tmp_path, over, codes):
    file = tmp_path / "experience.md"
    file.write_bytes(b"x" * (8 * 2**20 + over))
    assert [code for _, code, _ in files.read(file).warnings] == codes
