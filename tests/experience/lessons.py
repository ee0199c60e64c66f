"""A lesson, and the ways in which it reaches a file."""

from hardware_mcp.experience.entries import Entry, render

LESSON = {
    "title": "Methanol drips from the needle",
    "phenomenon": "甲醇 drips between doses, and the pH of the next well is off.",
    "investigation": "Weighed twenty doses.",
    "conclusion": "Its vapour pressure pushes liquid out.",
    "recommendation": "Wet the syringe three times first.",
    "source": "Notebook 7",
}
FIRST = "An idle needle dries"
FIRST_ENTRY = f"""## {FIRST}
Phenomenon: The morning's first well gets too little.
Investigation: Compared mornings with afternoons.
Conclusion: Liquid evaporates overnight.
Recommendation: Discard the first portion.
Source: Notebook 2
"""


def file_of(root, device="doser-01"):
    return root / "HardwareInstance" / device / "experience.md"


def type_in(file, **parts):
    with file.open("a", encoding="utf-8") as out:
        out.write("\n" + render(Entry(**LESSON | parts)))


async def confirmed(bench, device="doser-01", **parts):
    proposed = await bench.agent("propose_experience", device=device, **LESSON | parts)
    assert "proposal_id" in proposed, proposed
    return await bench.operator("experience_confirm", id=proposed["proposal_id"])


async def titles(bench, device="doser-01", **params):
    described = await bench.caller("reader")("describe", device=device, **params)
    return [entry["title"] for entry in described["experience"]]
