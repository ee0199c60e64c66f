"""A chemistry bench of types that only keep their class contracts. Each runs on its derived twin."""

import json
from contextlib import asynccontextmanager

from tests.support.bench import Bench

TEXT = {"type": "string"}
FLAG = {"access": "get", "type": "boolean"}
WELL_TO_WELL = dict.fromkeys(("source", "source_well", "destination", "destination_well"), TEXT) | {
    "volume_ul": {"type": "number", "unit": "uL", "resolution": 0.1}
}
DRAW = {"at": "args.source", "well": "args.source_well", "volume_ul": "args.volume_ul"}
POUR = {"at": "args.destination", "well": "args.destination_well"}
DRIVER = """
from hardware_mcp.driver import Instrument

class Driver(Instrument):
    async def read(self, names): ...
    async def act(self, name, args, ctx): ...
    async def halt(self): ...
"""


def number(unit, access="get", **more):
    return {"access": access, "type": "number", "unit": unit, **more}


def slots(*names):
    return {name: {} for name in names}


# Class: capabilities, and hard limits as (min, max).
TYPES = {
    "robot_arm": (
        {
            "properties": {"homed": FLAG | {"initial": False}},
            "actions": {
                "home": {"effects": {"homed": True}},
                "transfer": {
                    "parameters": {"source": TEXT, "destination": TEXT},
                    "preconditions": [{"require": "homed"}],
                    "inventory": [{"do": "move", "at": "args.source", "to": "args.destination"}],
                },
            },
        },
        {},
    ),
    "liquid_handler": (
        {
            "slots": slots("work", "spare", "stock", "tips", "waste"),
            "actions": {
                "transfer": {
                    "parameters": WELL_TO_WELL,
                    "retry_on": ["clogged_tip"],
                    "inventory": [
                        {"do": "take_tip"},
                        {"do": "aspirate", **DRAW},
                        {"do": "dispense", **POUR, "volume_ul": "args.volume_ul"},
                        {"do": "drop_tip"},
                    ],
                }
            },
        },
        {"transfer.volume_ul": (2, 1000)},
    ),
    "solid_doser": (
        {
            "slots": slots("pan"),
            "properties": {"stock_mg": number("mg", initial=1000)},
            "actions": {
                "dose": {
                    "parameters": dict.fromkeys(("destination", "destination_well", "substance"), TEXT)
                    | {"mass_mg": {"type": "number", "unit": "mg", "measured_by": "result.mass_mg"}},
                    "inventory": [
                        {"do": "add", **POUR, "substance": "args.substance", "mass_mg": "args.mass_mg"}
                    ],
                }
            },
        },
        {"dose.mass_mg": (1, 500)},
    ),
    "heater": (
        {
            "slots": slots("top"),
            "properties": {
                "temperature_c": number("degC", initial=22),
                "setpoint_c": number(
                    "degC", "get_set", initial=22, resolution=1, measured_by="temperature_c"
                ),
                "heater_on": FLAG | {"access": "get_set", "initial": False},
                "speed_rpm": number("rpm", "get_set"),
                "mixing_on": FLAG | {"access": "get_set", "initial": False},
            },
            "actions": {"anneal": {"preconditions": [{"require": "temperature_c > 50"}]}},
        },
        {"setpoint_c": (0, 200), "speed_rpm": (0, 1500)},
    ),
    "sampler": (
        {
            "actions": {
                "sample": {
                    "parameters": WELL_TO_WELL,
                    "inventory": [
                        {
                            "do": "transfer",
                            **DRAW,
                            "to": "args.destination",
                            "to_well": "args.destination_well",
                        }
                    ],
                }
            }
        },
        {"sample.volume_ul": (5, 500)},
    ),
    "hplc": (
        {
            "slots": slots("tray"),
            "actions": {
                "inject": {
                    "parameters": {key: WELL_TO_WELL[key] for key in ("source", "source_well", "volume_ul")},
                    "inventory": [{"do": "need", "at": "args.source", "well": "args.source_well"}],
                }
            },
        },
        {"inject.volume_ul": (1, 50)},
    ),
    "centrifuge": (
        {
            "slots": slots("b1", "b2", "b3", "b4"),
            "properties": {
                "max_imbalance_g": number("g", initial=0.5),
                "lid_closed": FLAG | {"initial": True},
            },
            "actions": {
                "open_lid": {"effects": {"lid_closed": False}},
                "close_lid": {"effects": {"lid_closed": True}},
                "spin": {
                    "parameters": {
                        "speed_rpm": {"type": "number", "unit": "rpm"},
                        "duration_s": {"type": "number", "unit": "s"},
                    },
                    "preconditions": [{"require": "lid_closed"}],
                },
                "service": {"category": "admin"},
            },
        },
        {"spin.speed_rpm": (100, 4000), "spin.duration_s": (1, 3600)},
    ),
    "plate_peeler": (
        {
            "slots": slots("nest"),
            "consumables": {"tape": {}},
            "actions": {
                "peel": {
                    "parameters": {"seal_type": TEXT},
                    "inventory": [
                        {"do": "unseal", "at": "nest", "seal_type": "args.seal_type"},
                        {"do": "use", "consumable": "tape"},
                    ],
                }
            },
        },
        {},
    ),
    "plate_reader": (
        {
            "properties": {"tray_out": FLAG | {"initial": False}},
            "slots": {"tray": {"accepts": ["plate"], "reachable_if": "tray_out"}},
            "actions": {
                "open_tray": {"effects": {"tray_out": True}, "reversible": True},
                "read_absorbance": {
                    "parameters": {"wavelength_nm": {"type": "number", "unit": "nm"}},
                    "inventory": [{"do": "need", "at": "tray", "open": True}],
                },
            },
        },
        {"read_absorbance.wavelength_nm": (200, 1000)},
    ),
    "microscope": ({"slots": slots("stage"), "actions": {"acquire_image": {}}}, {}),
}
DEVICES = {
    "arm": "robot_arm",
    "pipettor": "liquid_handler",
    "doser": "solid_doser",
    "heater": "heater",
    "sampler": "sampler",
    "hplc": "hplc",
    "spinner": "centrifuge",
    "peeler": "plate_peeler",
    "reader": "plate_reader",
    "scope": "microscope",
}
REACHES = {
    "arm": "hotel/1 hotel/2 hotel/3 hotel/4 hotel/5 pipettor/work pipettor/spare doser/pan heater/top "
    "spinner/b1 spinner/b2 spinner/b3 spinner/b4 peeler/nest reader/tray scope/stage",
    "sampler": "heater/top hplc/tray",
}
LIQUIDS = ("methanol", "丙酮", "water", "bleach", "1 M HCl", "mystery buffer")
STOCK = [
    {"barcode": "OPEN", "kind": "vial_rack", "slot": "hotel/1"},
    {"barcode": "SEALED", "kind": "vial_rack_sealed", "slot": "hotel/2"},
    {"barcode": "P1", "kind": "plate_96", "slot": "hotel/3", "seal": "foil"},
    {"barcode": "P2", "kind": "plate_96", "slot": "hotel/4"},
    {"barcode": "FAR", "kind": "plate_96", "slot": "hotel/6"},
    {"barcode": "ALIQUOTS", "kind": "plate_96", "slot": "hplc/tray"},
    {"barcode": "TIPS", "kind": "tips_300", "slot": "pipettor/tips"},
    {"barcode": "WASTE", "kind": "waste", "slot": "pipettor/waste"},
    {
        "barcode": "STOCK",
        "kind": "reservoir_12",
        "slot": "pipettor/stock",
        "wells": [
            {"well": f"A{index}", "substance": name, "volume_ul": 10_000}
            for index, name in enumerate(LIQUIDS, 1)
        ],
    },
]


def make_planning_lab(root, devices=DEVICES, **settings):
    files = {"lab.yaml": {"storage": {"hotel": {"slots": 6}}, **settings}}
    for kind, (capabilities, limits) in TYPES.items():
        hard = {key: {"min": least, "max": most} for key, (least, most) in limits.items()}
        soft = {"setpoint_c": {"max": 100}} if kind == "heater" else {}
        bindings = ["cli", "sdk"] if kind == "microscope" else ["mcp", "cli", "sdk"]
        files |= {
            f"HardwareType/{kind}/type.md": {"name": kind, "class": kind},
            f"HardwareType/{kind}/protocol.yaml": {"driver": "python", "bindings": bindings},
            f"HardwareType/{kind}/capabilities.yaml": capabilities,
            f"HardwareType/{kind}/safety.yaml": {"hard_limits": hard, "soft_limits": soft},
            f"HardwareType/{kind}/driver.py": DRIVER,
        }
    for name, kind in devices.items():
        files[f"HardwareInstance/{name}/instance.md"] = {"type": kind}
        files[f"HardwareInstance/{name}/connection.yaml"] = {"simulated": True}
        if name in REACHES:
            reaches = {slot: {"pose": {"frame": "base"}} for slot in REACHES[name].split()}
            files[f"HardwareInstance/{name}/relations.yaml"] = {"reaches": reaches}
    for name, content in files.items():
        text = content if isinstance(content, str) else json.dumps(content, indent=1)
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"---\n{text}\n---\n" if name.endswith(".md") else text, encoding="utf-8")
    return root


@asynccontextmanager
async def planning_bench(root, **options):
    async with Bench(make_planning_lab(root, **options)) as bench:
        for labware in STOCK:
            answer = await bench.operator("inventory_add", **labware)
            assert "error" not in answer, answer
        yield bench


def plan(*steps, **heading):
    return {"experiment_id": "test", **heading, "operation_sequence": list(steps)}


def invoke(device, action, **args):
    return {"step": "invoke", "device": device, "action": action, "args": args}


def setting(device, name, value):
    return {"step": "set", "device": device, "name": name, "value": value}


def pour(source_well, destination, well, volume_ul):
    ends = {
        "source": "STOCK",
        "source_well": source_well,
        "destination": destination,
        "destination_well": well,
    }
    return {"step": "transfer", **ends, "volume_ul": volume_ul}


def found(report, kind="errors"):
    return [(each["step"], each["code"]) for each in report[kind]]
