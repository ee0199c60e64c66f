import os
import sys

import pytest

from tests.experience.lessons import LESSON, file_of, type_in
from tests.support.labs import edit

pytestmark = pytest.mark.anyio


def pdf(*pages):
    """In one of the Chinese fonts that every reader knows, so none is embedded."""
    font = (
        "<</Type/Font/Subtype/Type0/BaseFont/STSong-Light/Encoding/UniGB-UCS2-H/DescendantFonts[<</Type/Font"
        "/Subtype/CIDFontType0/BaseFont/STSong-Light"
        "/CIDSystemInfo<</Registry(Adobe)/Ordering(GB1)/Supplement 2>>>>]>>"
    )
    kids = " ".join(f"{3 + 2 * number} 0 R" for number in range(len(pages)))
    objects = ["<</Type/Catalog/Pages 2 0 R>>", f"<</Type/Pages/Count {len(pages)}/Kids[{kids}]>>"]
    for text in pages:
        stream = f"BT /F 10 Tf 20 700 Td <{text.encode('utf-16-be').hex()}> Tj ET"
        objects += [
            f"<</Type/Page/Parent 2 0 R/MediaBox[0 0 600 800]/Contents {len(objects) + 2} 0 R"
            f"/Resources<</Font<</F {font}>>>>>>",
            f"<</Length {len(stream)}>>stream\n{stream}\nendstream",
        ]
    body = "".join(f"{number} 0 obj\n{each}\nendobj\n" for number, each in enumerate(objects, start=1))
    return f"%PDF-1.4\n{body}trailer<</Root 1 0 R>>\n%%EOF\n".encode()


@pytest.fixture
def references(bench):
    folder = bench.root / "HardwareType" / "Doser" / "references"
    folder.mkdir()
    return folder


async def hits(bench, query, **params):
    return (await bench.agent("search", query=query, **params))["results"]


async def test_short_words_are_found_in_both_languages(bench):
    type_in(file_of(bench.root))
    type_in(file_of(bench.root), title="Other", phenomenon="甲苯和乙醇, phase, graph.")
    for query in ("甲醇", "pH", "ＰＨ", "PH值", "甲醇为什么会滴漏？", "why does methanol drip"):
        assert (await hits(bench, query))[0]["title"] == LESSON["title"], query
    assert len(await hits(bench, "甲醇")) == len(await hits(bench, "pH")) == 1


async def test_a_manual_gives_its_passage_with_file_and_page(bench, references):
    (references / "手册.pdf").write_bytes(pdf("Unpacking", "Flush the valve weekly.", "严禁使用丙酮清洗"))
    (references / "faq.md").write_text("Filler line.\n\n" * 200 + "# Gasket\nIt swells.\n", encoding="utf-8")
    (english,), (chinese,) = await hits(bench, "flushing valves"), await hits(bench, "丙酮")
    assert (english["file"], english["page"]) == ("HardwareType/Doser/references/手册.pdf", 2)
    assert (chinese["text"], chinese["page"], chinese["kind"]) == ("严禁使用丙酮清洗", 3, "manual")
    (hit,) = await hits(bench, "gasket")
    assert hit["line"] + hit["text"].splitlines().index("# Gasket") == 401


async def test_notes_are_searched_as_they_stand_and_what_is_gone_is_not_found(bench, references):
    card = bench.root / "HardwareInstance" / "doser-01" / "instance.md"
    card.write_text(card.read_text(encoding="utf-8") + "\nFitted in May.\n", encoding="utf-8")
    (hit,) = await hits(bench, "fitted", device="DOSER-01")
    assert (hit["kind"], hit["device"]) == ("notes", "doser-01")
    (references / "old.txt").write_text("obsolete", encoding="utf-8")
    assert await hits(bench, "obsolete")
    edit(card, "Fitted", "Loaded")
    (references / "old.txt").unlink()
    assert await hits(bench, "fitted obsolete") == []
    assert await hits(bench, "loaded")


async def test_any_text_is_a_plain_query(bench):
    for query in ('"', "", "*", "title:", "NEAR(", "AND", "' OR 1=1 --", "\0", "^ -", "µ℃😀", "é" * 2000, "ͅ"):
        assert "results" in await bench.agent("search", query=query), query
    assert await hits(bench, 'needle NOT "evaporates')
    assert await hits(bench, "evap*") == []


async def test_the_best_entry_is_not_lost_among_many_that_match(bench):
    file = file_of(bench.root)
    type_in(file, title="Syringe care")
    for number in range(300):
        type_in(file, title=f"Lesson {number}")
    answer = await bench.agent("search", query="syringe")
    assert (answer["results"][0]["title"], answer["more"]) == ("Syringe care", True)


async def test_files_that_cannot_be_searched_are_named(bench, references):
    (references / "broken.pdf").write_bytes(b"%PDF-1.4 no")
    (references / "scan.pdf").write_bytes(pdf(""))
    (references / "gbk.txt").write_bytes("甲醇".encode("gbk"))
    (outside := bench.root / "private.txt").write_text("needle", encoding="utf-8")
    (references / "link.txt").symlink_to(outside)
    answer = await bench.agent("search", query="needle")
    assert [hit["kind"] for hit in answer["results"]] == ["experience"]
    assert len(answer["skipped"]) == 4


async def test_a_damaged_index_is_made_again(bench):
    (bench.root / ".hwmcp" / "search.sqlite").write_bytes(b"rubbish" * 1000)
    assert await hits(bench, "needle")


@pytest.mark.skipif(sys.platform != "linux", reason="Elsewhere every file name is Unicode.")
async def test_a_manual_whose_name_is_not_utf8_is_searched(bench, references):
    (references / os.fsdecode("说明.txt".encode("gbk"))).write_text("Gasket", encoding="utf-8")
    assert [hit["text"] for hit in await hits(bench, "gasket")] == ["Gasket"]
