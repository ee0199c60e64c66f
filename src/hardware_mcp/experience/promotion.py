"""Lessons that several units of a type have in common."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from hardware_mcp.experience import files, similarity
from hardware_mcp.experience.entries import PARTS, Entry
from hardware_mcp.experience.files import LessonStore
from hardware_mcp.experience.results import PromotionOffer
from hardware_mcp.model.errors import Refused
from hardware_mcp.model.policy import DevicePolicy, HardwareType

ID_PREFIX = "t-"


@dataclass(frozen=True)
class Offer:
    type: HardwareType
    lessons: dict[str, Entry]
    """By device."""

    @property
    def entry(self) -> Entry:
        """The first unit's wording, with every unit's source."""
        sources = "\n".join(f"{device}: {entry.source}" for device, entry in self.lessons.items())
        concerns = next((entry.concerns for entry in self.lessons.values() if entry.concerns), "")
        first = next(iter(self.lessons.values()))
        return replace(first, source=sources, concerns=concerns, replaces="", recorded="")

    @property
    def id(self) -> str:
        """It covers the text, so an operator never promotes anything but what was shown."""
        content = json.dumps([self.type.name, self.entry.texts(), self.entry.concerns])
        return ID_PREFIX + hashlib.sha256(content.encode()).hexdigest()[:8]

    def shown(self) -> PromotionOffer:
        titles = {device: entry.title for device, entry in self.lessons.items()}
        texts = self.entry.texts()
        return PromotionOffer(id=self.id, type=self.type.name, devices=list(titles), titles=titles, **texts)


def offers(store: LessonStore, devices: Iterable[DevicePolicy]) -> Iterator[Offer]:
    units: dict[str, list[DevicePolicy]] = defaultdict(list)
    for device in sorted(devices, key=lambda device: device.name):
        units[device.type.name].append(device)
    for same in units.values():
        type_ = same[0].type
        # What the type has retired is not offered again either.
        known = [entry for file in store.type_files(type_) for entry in store.document(file).entries]
        own = [
            (device.name, entry)
            for device in same
            for entry in store.lessons((device.source / files.FILE,))
            if all(getattr(entry, part) for part in ("title", *PARTS))
        ]
        for group in similarity.groups([*known, *(entry for _, entry in own)]):
            if group[0] >= len(known):
                lessons = dict(own[place - len(known)] for place in group)
                if len(lessons) > 1:
                    yield Offer(type_, lessons)


def promote(store: LessonStore, offer: Offer, recorded: str) -> str:
    """Gives the type's new version."""
    files.append(store.type_folder(offer.type) / files.FILE, replace(offer.entry, recorded=recorded))
    try:
        return store.raise_version(offer.type)
    except (OSError, ValueError) as error:
        raise Refused(
            "unavailable",
            f"The lesson was promoted, but the type's version could not be raised: {error}",
            hint="Raise `version` in type.md by hand.",
        ) from None
