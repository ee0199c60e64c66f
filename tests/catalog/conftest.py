import pytest

from tests.support.labs import edit, make_lab


@pytest.fixture
def lab(tmp_path):
    return make_lab(tmp_path / "实验室 one")


@pytest.fixture
def change(lab):
    """Edits a file of the doser or its type, or lab.yaml. With no `old`, it appends."""

    def change(name, old, new):
        own = name in ("instance.md", "connection.yaml")
        folder = "" if name == "lab.yaml" else "HardwareInstance/doser-01" if own else "HardwareType/Doser"
        file = lab / folder / name
        if old:
            edit(file, old, new)
        else:
            file.parent.mkdir(exist_ok=True)
            with file.open("a", encoding="utf-8") as stream:
                stream.write(new + "\n")
        return file

    return change
