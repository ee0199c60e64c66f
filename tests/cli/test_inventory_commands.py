import json

from hardware_mcp.model.labware import ROWS
from tests.support.daemon import Daemon, hwmcp, hwmcp_text
from tests.support.stocked import make_stocked_lab


def test_a_person_loads_corrects_and_reads_the_books(tmp_path):
    (file := tmp_path / "map.csv").write_text("Well;Sample;Volume;Colour\nA01;S1;12,5;red", encoding="utf-8")
    (pool := tmp_path / "pool.csv").write_text("well,sample,vol,conc (nM)\nA1,L1,10,4\nA1,L2,30,8", "utf-8")
    (mixed := tmp_path / "mixed.csv").write_text("well,sample,substance,vol\nA1,S7,serum,10\nA1,,PBS,")
    with Daemon(make_stocked_lab(tmp_path / "lab")) as daemon:
        for words, said in (
            (
                ["load", file, "--barcode", "P1", "--kind", "plate_96", "--slot", "hotel/1"],
                "Kept with the wells: Colour",
            ),
            (["add", "V1", "vial", "--volume", "2 mL", "--substance", "water"], "Added V1"),
            (["set", "P1", "--well", "a1", "--volume", "11", "--lid", "on"], "Corrected P1"),
            (["set", "P1", "--well", "A1", "--role", "std", "--concentration", "2 uM"], "Corrected P1"),
            (["set", "P1", "--well", "A1", "--dilution", "1:5"], "Corrected P1"),
            (["show", "P1"], "S1 11 standard S1 2 uM 1:5"),
            (["move", "P1", "deck/a"], "P1"),
            (["stock", "deck/tape", "40"], "deck/tape"),
            (["confirm", "--all"], "Confirmed"),
            (["show", "--sample", "S1"], "P1 deck/a A1 S1 11"),
            (["show", "V1"], "2000 uL water"),
            (["history", "P1"], "move P1 hotel/1 deck/a"),
            (["load", pool, "--barcode", "V2", "--kind", "vial", "--pools"], "Loaded V2"),
            (["show", "--sample", "L2"], "V2 A1 L1, L2 40 L1 1 nM, L2 6 nM 30 uL of L2, 10 uL of L1"),
            (["load", mixed, "--barcode", "V3", "--kind", "vial"], "No volume was given for PBS in V3:A1"),
            (
                [
                    "add",
                    "V4",
                    "vial",
                    "--substance=C1",
                    "--solvent=DMSO",
                    "--lot=L1",
                    "--role=blank",
                    "--volume=9",
                ],
                "V4",
            ),
            (["set", "V4", "--solvent", "water", "--lot", "L2"], "Corrected V4"),
            (["show", "V4"], "blank 9 uL water, C1 (lot L2)"),
            (["set", "V4", "--role", "none", "--lot", "None"], "Corrected V4"),
            (["show", "V4"], "A1 9 9 uL water, C1"),
            (["remove", "V1"], "Removed V1"),
            (["list"], "P1 plate_96 deck/a true"),
        ):
            code, out, err = hwmcp_text("inventory", *words, "--lab", daemon.root, token=daemon.token)
            assert (code, err) == (0, "")
            assert said in " ".join(out.split())


def test_scanned_tubes_are_registered_and_found_again(tmp_path):
    with Daemon(make_stocked_lab(tmp_path / "lab")) as daemon:

        def scan(typed, *words):
            words = ("inventory", "scan", *words, "--json", "--lab", daemon.root)
            code, out, _ = hwmcp_text(*words, token=daemon.token, typed=typed)
            return code, [json.loads(line) for line in out.splitlines()]

        assert daemon.run("inventory", "add", "R1", "plate_6", token=daemon.token)[0] == 0
        code, said = scan(
            "]C1T1\r\n\x02Ｔ2\t\nt1\rT3\tT/4\n", "--into", "R1", "--along", "rows", "--volume", "1 mL"
        )
        assert (code, [each.get("well") for each in said]) == (3, ["A1", "A2", None, "A3", "B1"])
        assert said[2]["error"]["message"] == "t1 is in R1:A1 already."
        code, said = scan("T5\nT6\nT7\nT8\n", "--into", "R1")
        assert (code, len(said), said[2]["error"]["message"]) == (3, 3, "R1 has no free well.")
        code, (rack, tube, slashed, stranger) = scan("r1\n\n]d1T2\nT/4\nT9\n")
        assert (len(rack["wells"]), slashed["wells"][0]["well"]) == (6, "B1")
        assert [(each["well"], each["volume_ul"]) for each in tube["wells"]] == [("A2", 1000)]
        assert (code, stranger["scanned"], stranger["error"]["code"]) == (3, "T9", "not_found")
        assert daemon.run("inventory", "add", "R2", "plate_6", token=daemon.token)[0] == 0
        code, (own, other, moved) = scan("r2\nR1\nT2\n", "--into", "R2", "--volume", "5")
        assert [each["error"]["message"][:13] for each in (own, other)] == ["R2 is labware", "R1 is labware"]
        assert (moved["well"], moved["warnings"][0][:26]) == ("A1", "T2 is booked in R1:A2 too.")


def test_a_map_describes_1536_wells(tmp_path):
    lines = []
    for title, cell in (("Sample", "样品-{row}{n}"), ("Concentration (nM)", "{n}"), ("Target", "kinase {n}")):
        lines += [",".join([title, *map(str, range(1, 49))])]
        lines += [",".join([row, *(cell.format(row=row, n=n) for n in range(1, 49))]) for row in ROWS]
    (file := tmp_path / "map.csv").write_text("\n".join(lines), encoding="utf-8")
    with Daemon(make_stocked_lab(tmp_path / "lab")) as daemon:
        words = ("--barcode", "P1", "--kind", "plate_1536", "--volume", "5", "--lab", daemon.root)
        assert hwmcp("inventory", "load", file, *words, token=daemon.token)[1]["wells"] == 1536
        (last,) = daemon.run("inventory", "show", "P1", "AF48")[1]["wells"]
    assert last["concentrations"] == {"样品-AF48": {"value": 48, "unit": "nM"}}
    assert last["columns"] == {"Target": "kinase 48"}
