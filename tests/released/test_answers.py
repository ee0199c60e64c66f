import pytest

from tests.released import scenes
from tests.released.recording import Session, differences
from tests.support.daemon import Daemon


@pytest.mark.parametrize("scene", scenes.SCENES)
def test_the_answers_are_the_recorded_ones(scene, tmp_path):
    session = Session(tmp_path, scenes.recorded(scene))
    try:
        scenes.play(scene, session)
    finally:
        # An answer that has changed explains best why the scene could not go on.
        if session.differences:
            pytest.fail(
                "\n".join([f"{len(session.differences)} differences:", *session.differences[:40]]), False
            )
    assert list(session.calls) == list(session.recorded)


def test_every_operation_is_in_a_scene(tmp_path):
    with Daemon(tmp_path) as daemon:
        paths = (
            Session(tmp_path)
            .caller("operator", daemon, daemon.token)
            .request("GET", "/openapi.json")[1]["paths"]
        )
    offered = {path.removeprefix("/api/") for path in paths if path.startswith("/api/")}
    called = {label.split()[1] for scene in scenes.SCENES for label in scenes.recorded(scene)}
    assert offered - called - scenes.BETWEEN_DAEMONS == set()


@pytest.mark.parametrize(
    ("recorded", "now", "message"),
    [
        ({"a": [{"b": 600}]}, {"a": [{"b": 600.0}]}, ".a[0].b: recorded 600, now 600.0"),
        ({"a": 1}, {"a": True}, ".a: recorded 1, now true"),
        ({"a": None}, {}, ".a: recorded null, now (absent)"),
        ({}, {"a": None}, ".a: recorded (absent), now null"),
        ({"a": [1]}, {"a": [1, 2]}, ".a[1]: recorded (absent), now 2"),
        ({"a": "Shut it."}, {"a": "Shut it"}, '.a: recorded "Shut it.", now "Shut it"'),
        ({"operations": ["peel"]}, {"operations": ["seal"]}, '.operations: no longer has "peel"'),
        ({"operations": ["peel"]}, {"operations": ["seal", "peel"]}, None),
        ({"plan_schema": {"a": 1}}, {"plan_schema": {"a": 1, "b": 2}}, None),
    ],
)
def test_a_difference_is_shown_with_its_path_and_both_values(recorded, now, message):
    assert list(differences(recorded, now)) == ([message] if message else [])
