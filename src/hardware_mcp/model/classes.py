"""What a type promises by naming a class, so that one plan runs on another make. Others promise nothing."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True)
class Value:
    """A property or a parameter. An integer counts as a number."""

    type: Literal["number", "boolean", "string"]
    unit: str | None = None
    settable: bool = False


@dataclass(frozen=True)
class Contract:
    properties: Mapping[str, Value] = field(default_factory=dict)
    actions: Mapping[str, Mapping[str, Value]] = field(default_factory=dict)
    """With the parameters that each has at least."""
    optional: tuple[str, ...] = ()
    """A type may leave these out. If it has them, they are as stated."""


_TEXT = Value("string")
_SWITCH = Value("boolean", settable=True)
_UM = Value("number", "um")
_VOLUME = {"volume_ul": Value("number", "uL")}
_THERMOSTAT = {"setpoint_c": Value("number", "degC", settable=True), "temperature_c": Value("number", "degC")}
_ENDS = {"source": _TEXT, "destination": _TEXT}
_WELL_TO_WELL = {**_ENDS, "source_well": _TEXT, "destination_well": _TEXT, **_VOLUME}
_MG = Value("number", "mg")

CLASSES = {
    "balance": Contract(
        {"weight_g": Value("number", "g")},
        {"tare": {}, "zero": {}, "weigh": {}},
        optional=("tare", "zero", "weigh"),
    ),
    "centrifuge": Contract(
        {"max_imbalance_g": Value("number", "g")},
        {"spin": {"speed_rpm": Value("number", "rpm"), "duration_s": Value("number", "s")}},
    ),
    "circulator": Contract({**_THERMOSTAT, "circulating": _SWITCH}, optional=("circulating",)),
    "heater": Contract(
        {
            **_THERMOSTAT,
            "heater_on": _SWITCH,
            "speed_rpm": Value("number", "rpm", settable=True),
            "mixing_on": _SWITCH,
        },
        optional=("speed_rpm", "mixing_on"),
    ),
    "hplc": Contract(
        actions={
            "inject": {"source": _TEXT, "source_well": _TEXT, **_VOLUME},
            "inject_standard": {
                "substance": _TEXT,
                "concentration_mg_per_ml": Value("number", "mg/mL"),
                **_VOLUME,
            },
        },
        optional=("inject_standard",),
    ),
    "laser": Contract(
        {"power_mw": Value("number", "mW")}, {"run_sequence": {"sequence": _TEXT}}, optional=("run_sequence",)
    ),
    "liquid_dispenser": Contract(actions={"dispense": _VOLUME}),
    "liquid_handler": Contract(
        actions={
            "transfer": _WELL_TO_WELL,
            "aspirate": _VOLUME,
            "dispense": _VOLUME,
            "mix": _VOLUME,
        },
        optional=("aspirate", "dispense", "mix"),
    ),
    "microscope": Contract(
        actions={
            "acquire_image": {},
            "home": {},
            "autofocus": {},
            "move_stage_absolute": {"x_um": _UM, "y_um": _UM},
            "move_z": {"z_um": _UM},
        },
        optional=("home", "autofocus", "move_stage_absolute", "move_z"),
    ),
    "plate_peeler": Contract(actions={"peel": {}}),
    "plate_reader": Contract(actions={"read_absorbance": {"wavelength_nm": Value("number", "nm")}}),
    "protocol_robot": Contract(actions={"run_protocol": {}}),
    "robot_arm": Contract(actions={"transfer": _ENDS}),
    "sampler": Contract(actions={"sample": _WELL_TO_WELL}),
    "solid_doser": Contract(
        {"stock_mg": _MG},
        {"dose": {"destination": _TEXT, "destination_well": _TEXT, "substance": _TEXT, "mass_mg": _MG}},
        optional=("stock_mg",),
    ),
}
