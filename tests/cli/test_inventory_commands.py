from tests.support.daemon import Daemon, hwmcp_text
from tests.support.stocked import make_stocked_lab


def test_a_person_loads_corrects_and_reads_the_books(tmp_path):
    (file := tmp_path / "map.csv").write_text("Well;Sample;Volume;Colour\nA01;S1;12,5;red", encoding="utf-8")
    with Daemon(make_stocked_lab(tmp_path / "lab")) as daemon:
        for words, said in (
            (
                ["load", file, "--barcode", "P1", "--kind", "plate_96", "--slot", "hotel/1"],
                "not read: Colour",
            ),
            (["add", "V1", "vial", "--volume", "2 mL", "--substance", "water"], "Added V1"),
            (["set", "P1", "--well", "a1", "--volume", "11", "--lid", "on"], "Corrected P1"),
            (["move", "P1", "deck/a"], "P1"),
            (["stock", "deck/tape", "40"], "deck/tape"),
            (["confirm", "--all"], "Confirmed"),
            (["show", "--sample", "S1"], "P1 deck/a A1 S1 11"),
            (["show", "V1"], "2000 uL water"),
            (["history", "P1"], "move P1 hotel/1 deck/a"),
            (["remove", "V1"], "Removed V1"),
            (["list"], "P1 plate_96 deck/a true"),
        ):
            code, out, err = hwmcp_text("inventory", *words, "--lab", daemon.root, token=daemon.token)
            assert (code, err) == (0, "")
            assert said in " ".join(out.split())
