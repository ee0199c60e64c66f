"""Reading a Python SDK of the size that vendors generate."""

from pathlib import Path

from hardware_mcp.onboarding.generator import python_sdk


def read(*lines):
    return python_sdk.read("\n".join(lines).encode(), Path("vendor.py"), None)


def test_a_bound_quotes_the_constants_that_its_checks_name_and_no_others():
    constants = [f"LIMIT_{n} = {n}" for n in range(2000)]
    method = (
        "    def move{n}(self, x: float):\n"
        "        assert LIMIT_1 <= x <= LIMIT_1{n:03}\n"
        "        if x > self.TOP:\n"
        "            raise ValueError(x)"
    )
    draft = read(*constants, "class Unit:\n    TOP = 1200", *(method.format(n=n) for n in range(400)))
    near, far = (draft.actions[name].parameters["x"] for name in ("move7", "move399"))
    assert [(each.min, each.max) for each in (near, far)] == [(1, 1007), (1, 1200)]
    assert near.origin.where == "vendor.py, line 2033"
    assert near.origin.quote == (
        "assert LIMIT_1 <= x <= LIMIT_1007; LIMIT_1 = 1; LIMIT_1007 = 1007; "
        "if x > self.TOP: raise ValueError(x); self.TOP = 1200"
    )


def test_each_reading_finds_its_setter_among_thousands_of_methods():
    draft = read(
        "class Unit:",
        *(f"    def get_table{n}(self) -> list: ..." for n in range(2000)),
        "    def GetSpeed(self) -> float: ...",
        "    def SetSpeed(self, rpm: float): ...",
        "    @property\n    def gain(self) -> int: ...",
        "    @gain.setter\n    def gain(self, value: int): ...",
        "    def get_level(self) -> float: ...",
    )
    settable = {name: each.set is not None for name, each in draft.properties.items()}
    assert settable == {"speed": True, "gain": True, "level": False}
    assert (draft.actions, len(draft.left_out)) == ({}, 2000)
