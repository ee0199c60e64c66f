import json
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

from hardware_mcp.catalog import schemas, yaml_reader
from tests.support.labs import DOSER_LAB

PUBLISHED = Path(__file__).parents[2] / "schemas"
FILES = sorted(each for each in DOSER_LAB.glob("*/*/*.*") if each.name != "experience.md")


def test_the_published_schemas_are_current():
    published = {each.name: json.loads(each.read_bytes()) for each in PUBLISHED.glob("*.json")}
    del published["plan.schema.json"]  # No lab file: the tests of plans keep it current.
    assert published == schemas.generate(), "Run: python run.py docs"


@pytest.mark.parametrize("file", FILES, ids=lambda each: each.name)
def test_a_schema_takes_a_good_file_and_free_keys_but_no_other_key(file):
    schema = json.loads((PUBLISHED / f"{file.stem}.schema.json").read_bytes())
    Draft202012Validator.check_schema(schema)
    validator, data = Draft202012Validator(schema), yaml_reader.read(file, file.name, []).data()
    validator.validate(data | {"x-note": 1})
    assert not validator.is_valid(data | {"note": 1})
