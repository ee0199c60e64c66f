import shutil

import pytest

from hardware_mcp.experience.entries import Entry
from hardware_mcp.experience.similarity import alike
from tests.experience.lessons import LESSON, confirmed, file_of, titles, type_in
from tests.support.bench import Bench, code
from tests.support.labs import edit, make_lab

pytestmark = pytest.mark.anyio


def unit(root, name, type_):
    folder = root / "HardwareInstance" / name
    folder.mkdir(parents=True)
    (folder / "instance.md").write_text(f"---\ntype: {type_}\nstatus: maintenance\n---\n", encoding="utf-8")
    (folder / "connection.yaml").write_text("simulated: true\n", encoding="utf-8")


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*.md")}


@pytest.mark.parametrize("type_", ["Doser", "Julabo"])
async def test_a_lesson_confirmed_on_two_units_reaches_a_third(tmp_path, type_):
    root = make_lab(tmp_path / "lab")
    shutil.rmtree(root / "HardwareInstance")
    for name in ("one", "two"):
        unit(root, name, type_)
    async with Bench(root) as bench:
        source = bench.kernel.policy.devices["one"].type.source
        before, digest = contents(source), bench.kernel.policy.digest
        version = (await bench.agent("describe", device="one"))["type_version"]
        await confirmed(bench, "one")
        assert await bench.operator("experience_offers") == {"offers": []}
        await confirmed(bench, "two", title="The needle drips with methanol", source="Notebook 9")
        (offer,) = (await bench.operator("experience_offers"))["offers"]
        assert code(await bench.agent("experience_promote", id=offer["id"])) == ("refused", "not_permitted")

        promoted = await bench.operator("experience_promote", id=offer["id"])

        assert promoted["version"] == version[:-1] + str(int(version[-1]) + 1)
        assert await bench.operator("experience_offers") == {"offers": []}
        assert (await titles(bench, "one")).count(LESSON["title"]) == 1
        await bench.apply()
        assert bench.kernel.policy.digest == digest
        unit(root, "three", type_)
        await bench.apply()
        described = await bench.agent("describe", device="three")
        assert described["experience"][0] == LESSON | {"source": "one: Notebook 7\ntwo: Notebook 9"}
        assert described["type_version"] == promoted["version"]
        assert (await bench.agent("search", query="甲醇", device="three"))["results"][0]["type"] == type_

    card = source / "type.md"
    if type_ == "Julabo":
        assert contents(source) == before
    else:
        assert card.read_bytes() == before[card].replace(b"1.0.0", b"1.0.1")


async def test_what_changed_after_it_was_offered_is_not_promoted(tmp_path):
    root = make_lab(tmp_path / "lab")
    shutil.rmtree(root / "HardwareInstance")
    for name in ("one", "two"):
        unit(root, name, "Doser")
        type_in(file_of(root, name))
    async with Bench(root) as bench:
        (offer,) = (await bench.operator("experience_offers"))["offers"]
        edit(file_of(root, "one"), "three times", "never")
        assert code(await bench.operator("experience_promote", id=offer["id"])) == ("refused", "not_found")


def test_opposite_lessons_and_those_about_other_actions_are_not_alike():
    def lesson(title, concerns=""):
        return Entry(**LESSON | {"title": title, "concerns": concerns})

    assert alike(lesson("It stays 2 °C below"), lesson("It stays 3 °C below"))
    assert not alike(lesson("It stays below"), lesson("It stays above"))
    assert not alike(lesson("温度偏低"), lesson("温度偏高"))
    assert not alike(lesson("prime is slow", "prime"), lesson("purge is slow", "purge"))
