from tests.console.fuzzing import fuzz


def test_schemathesis_meets_no_server_error(tmp_path):
    statuses, errors = fuzz(tmp_path / "lab", examples=6)
    assert errors == []
    assert statuses[200] > 40
    assert statuses[400] > 40
