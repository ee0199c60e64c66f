"""Chooses how a PyLabRobot backend is driven. The rest of the driver sees only a `Robot`."""

from collections.abc import Mapping
from typing import Any

from pylabrobot.liquid_handling import backends

from .deck import Deck
from .definitions import named
from .hamilton import Star, Vantage
from .opentrons import OT2
from .real_robot import RealRobot
from .strokes import Robot
from .tecan import EVO

ROBOTS: dict[type, type[RealRobot]] = {
    backends.STARBackend: Star,
    backends.VantageBackend: Vantage,
    backends.EVOBackend: EVO,
    backends.OpentronsOT2Simulator: RealRobot,
    backends.OpentronsOT2Backend: OT2,
}


def connect(settings: Mapping[str, Any]) -> Robot:
    """Nothing is contacted yet."""
    make = named("liquid_handling.backends", settings.get("backend"), "settings.backend")
    robot = next((ROBOTS[base] for base in make.__mro__ if base in ROBOTS), RealRobot)
    deck = Deck(settings)
    if not isinstance(deck.resource, robot.deck_class):
        raise ValueError(f"settings.deck is {settings['deck']}, which is no deck of {make.__name__}.")
    if "trash" in settings and robot is not EVO:
        raise ValueError("Only an EVO takes settings.trash. The others have theirs in a fixed place.")
    return robot(make(**settings.get("options", {})), deck, settings.get("channel"))
