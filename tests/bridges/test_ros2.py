"""Against a real ROS 2 node. It and the worker run in a network namespace that has only loopback."""

import asyncio
import contextlib
import json
import shutil
import subprocess
from pathlib import Path

import pytest

from hardware_mcp import catalog
from hardware_mcp.driver import LinkError, Setup
from hardware_mcp.model.clock import Clock
from tests.bridges.howto import conformance_of, lab_from
from tests.support.bench import Bench, code, eventually
from tests.support.labs import edit
from tests.support.namespace import loopback_namespace

pytestmark = pytest.mark.anyio
PYTHON = Path(__file__).parents[1] / "interop" / ".venv-ros2" / "bin" / "python"
UNIT, TYPE = "carousel-01", "HardwareType/Carousel"


@contextlib.contextmanager
def ros_script(folder):
    if not PYTHON.exists():
        pytest.skip("rclpy is missing. Run tests/interop/install-ros2.sh.")
    script = folder / "ros-python"
    with loopback_namespace() as enter:
        # Fast DDS would otherwise also use shared memory, which reaches past the namespace.
        variables = f"FASTDDS_BUILTIN_TRANSPORTS=UDPv4 ROS_HOME='{script.parent}'"
        script.write_text(
            f"#!/bin/sh\nexec {' '.join(enter)} env {variables} '{PYTHON}' \"$@\"\n", encoding="utf-8"
        )
        script.chmod(0o755)
        yield script


@pytest.fixture(scope="module")
def ros_python(tmp_path_factory):
    with ros_script(tmp_path_factory.mktemp("ros")) as script:
        yield script


class Carousel:
    def __init__(self, python):
        self.command = [python, Path(__file__).with_name("ros2_carousel.py")]
        self.start()

    def start(self):
        self.process = subprocess.Popen(
            self.command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )

    def __call__(self, **changes):
        print(json.dumps(changes), file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())

    def kill(self):
        with self.process:
            self.process.kill()


@pytest.fixture(scope="module")
def running_carousel(ros_python):
    carousel = Carousel(ros_python)
    yield carousel
    carousel.kill()


@pytest.fixture
def carousel(running_carousel):
    running_carousel(trouble="", goals=0, begun=0, stops=0, celsius=21.5)
    return running_carousel


@pytest.fixture
def root(tmp_path, ros_python, carousel):
    shutil.copy(ros_python, lab_from("ros2", tmp_path))
    edit(tmp_path / f"HardwareInstance/{UNIT}/connection.yaml", "namespace", "discovery_ms: 25000\nnamespace")
    return tmp_path


async def until_reading(bench, name, value):
    async with asyncio.timeout(60):
        while True:
            answer = await bench.agent("get", device=UNIT, names=[name])
            if "readings" in answer and answer["readings"][name]["value"] == value:
                return
            await asyncio.sleep(0.05)


async def start_turning(bench, carousel):
    record = await bench.agent.invoke(UNIT, "turn", {"steps": 4000}, wait_s=0)
    await eventually(lambda: carousel()["turning"])
    return record["action_id"]


async def test_the_how_to_reads_writes_turns_and_stops(root, carousel):
    edit(root / TYPE / "safety.yaml", "max: 100}", "max: 300}")
    async with Bench(root) as bench:
        await until_reading(bench, "temperature_c", 21.5)
        assert code(await bench.agent.set(UNIT, "lamp_on", True)) == "succeeded"
        assert code(await bench.agent.set(UNIT, "speed", 40)) == "succeeded"
        assert code(await bench.agent.set(UNIT, "speed", 200)) == ("refused", "invalid_argument")
        assert carousel()["speed"] == 40

        record = await bench.agent.invoke(UNIT, "turn", {"steps": 3}, wait_s=30)
        assert (record["result"], record["confirmed_by"]) == ({"steps_made": 3}, "signal")

        running = await start_turning(bench, carousel)
        while not (progress := (await bench.agent("wait", action_id=running, wait_s=0.05)).get("progress")):
            pass
        assert progress["fraction"] == json.loads(progress["message"].removeprefix("sequence="))[0] / 4000
        assert (await bench.agent("stop", device=UNIT))["devices"][0]["confirmed"]
        assert (carousel()["turning"], carousel()["stops"] > 0) == (0, True)
        assert (await bench.agent("wait", action_id=running))["status"] == "cancelled"

        carousel(trouble="mute")
        await until_reading(bench, "temperature_c", None)
        assert await bench.agent.get(UNIT, "lamp_on") is False


async def test_what_the_device_declines_fails_and_a_refused_cancel_is_no_stop(root, carousel):
    edit(root / TYPE / "protocol.yaml", "{service: stop, type: std_srvs/srv/Trigger}", "{}")
    async with Bench(root) as bench:
        carousel(trouble="bulb")
        assert "The bulb is missing" in (await bench.agent.set(UNIT, "lamp_on", False))["error"]["message"]
        for trouble, word in {"reject": "rejected", "jam": "aborted"}.items():
            await bench.operator("reset", device=UNIT)
            carousel(trouble=trouble)
            record = await bench.agent.invoke(UNIT, "turn", {"steps": 3}, wait_s=30)
            assert (record["status"], record["result"]["device_codes"]) == ("failed", [word])
        await bench.operator("reset", device=UNIT)
        carousel(trouble="stubborn")
        running = await start_turning(bench, carousel)
        report = (await bench.agent("stop", device=UNIT))["devices"][0]
        assert (report["confirmed"], report["latched"]) == (False, True)
        assert (await bench.agent("wait", action_id=running))["status"] == "unknown"

        # The next worker does not know the goal, and ends it all the same.
        await bench.restart()
        await until_reading(bench, "temperature_c", 21.5)
        assert not (await bench.agent("stop", device=UNIT))["confirmed"]
        assert carousel(trouble="")["turning"]
        assert (await bench.agent("stop", device=UNIT))["devices"][0]["confirmed"]
        assert (carousel()["turning"], carousel()["goals"]) == (0, 3)


async def test_cancelling_goals_confirms_no_stop_of_what_a_service_began(root, carousel):
    edit(root / TYPE / "protocol.yaml", "{service: stop, type: std_srvs/srv/Trigger}", "{}")
    edit(root / TYPE / "safety.yaml", "e_stop: {safe_state: {lamp_on: false}}\n", "")
    light = "light: {service: switch_lamp, type: std_srvs/srv/SetBool, fields: {data: true}}"
    edit(root / TYPE / "protocol.yaml", "  actions:\n", f"  actions:\n    {light}\n")
    edit(root / TYPE / "capabilities.yaml", "actions:\n", "actions:\n  light: {}\n")
    async with Bench(root) as bench:
        assert (await bench.agent.invoke(UNIT, "light"))["confirmed_by"] == "acknowledgement"
        assert not (await bench.agent("stop"))["confirmed"]
        assert await bench.agent.get(UNIT, "lamp_on") is True


async def test_no_stop_is_confirmed_while_a_goal_may_still_be_accepted(root, carousel):
    async with Bench(root) as bench:
        carousel(trouble="dither")
        record = await bench.agent.invoke(UNIT, "turn", {"steps": 4000}, wait_s=45)
        assert record["status"] == "unknown"
        assert not (await bench.agent("stop", device=UNIT))["devices"][0]["confirmed"]
        carousel(trouble="")
        await eventually(lambda: carousel()["begun"])
        assert (await bench.agent("stop", device=UNIT))["devices"][0]["confirmed"]
        assert (carousel()["turning"], carousel()["goals"]) == (0, 1)


async def test_a_node_that_leaves_makes_its_goal_unknown_and_is_found_again(root, carousel):
    async with Bench(root) as bench:
        running = await start_turning(bench, carousel)
        carousel.process.stdin.close()
        try:
            assert (await bench.agent("wait", action_id=running, wait_s=45))["status"] == "unknown"
        finally:
            carousel.kill()
            carousel.start()
        carousel(celsius=30.0)
        await until_reading(bench, "temperature_c", 30)
        assert carousel()["goals"] == 0


@pytest.mark.parametrize(
    "wrongs",
    [
        {
            ("field: temperature", "field: kelvin"): "For temperature_c, Temperature has no field kelvin",
            ("{order:", "{count:"): "For turn, Fibonacci_Goal has no field count",
            ("srv/Trigger", "srv/Stop"): "For the halt, the type std_srvs/srv/Stop is not installed",
        },
        {
            ("topic: lamp", "topic: light"): "For lamp_on, nothing publishes /carousel/light",
            ("service: stop", "service: halt"): "For the halt, nothing serves /carousel/halt",
        },
    ],
)
async def test_what_does_not_exist_is_named_on_connection(root, wrongs):
    edit(root / f"HardwareInstance/{UNIT}/connection.yaml", "25000", "300")
    for old, new in wrongs:
        edit(root / TYPE / "protocol.yaml", old, new)
    device = catalog.load_lab(root).devices[UNIT]
    driver = device.type.driver.create(
        Setup(UNIT, None, device.type.files, device.connection, root, Clock(), None)
    )
    with pytest.raises(LinkError) as raised:
        await driver.open()
    assert [words for words in wrongs.values() if words not in str(raised.value)] == []


async def test_it_conforms(root, carousel, ros_python):
    edit(root / f"HardwareInstance/{UNIT}/connection.yaml", "./ros-python", str(ros_python))
    speed = carousel()["speed"]
    assert await conformance_of(root) == []
    assert [carousel()[key] for key in ("speed", "goals", "stops")] == [speed, 0, 1]


def test_values_that_do_not_fit_a_message_are_rejected(ros_python):
    program = """
import runpy, sys
messages = runpy.run_path(sys.argv[1])
def fits(kind, **fields):
    try:
        return messages["plain"](messages["build"](messages["load"](kind), fields))
    except ValueError:
        return None
assert fits("geometry_msgs/msg/Polygon", points=[{"x": 1}]) == {"points": [{"x": 1.0, "y": 0.0, "z": 0.0}]}
assert fits("std_msgs/msg/UInt8MultiArray", data=[0, 255.0])["data"] == [0, 255]
assert fits("std_msgs/msg/Byte", data=7) == {"data": 7}
for kind, value in [("UInt8", -1), ("UInt8", 256), ("Int32", 1.5), ("Int8", True), ("Float32", 1e39),
                    ("Bool", 1), ("String", 5), ("String", "a\\0b"),
                    ("Float64", "5"), ("Int8MultiArray", [128])]:
    assert fits("std_msgs/msg/" + kind, data=value) is None, (kind, value)
assert fits("sensor_msgs/msg/Imu", orientation_covariance=[1, 2]) is None
"""
    file = Path(catalog.__file__).parents[1] / "bridges" / "ros2" / "messages.py"
    subprocess.run([ros_python, "-c", program, file], check=True)


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("  halt:", "  x-halt:", "Add `halt: {}`"),
        ("{order: args.steps}", "{order: 5}", "leaves out steps"),
        ("topic: speed_command", "topic: speed", "would pass for the device's answer"),
        ("srv/SetBool", "msg/SetBool", "package/srv/Name"),
        ("action: turn", "action: turn\n      service: turn", "exactly one"),
        ("end: args.steps", "end: steps", "numeric parameter"),
    ],
)
def test_check_finds(tmp_path, old, new, words):
    edit(lab_from("ros2", tmp_path) / TYPE / "protocol.yaml", old, new)
    [mistake] = catalog.check(tmp_path)
    assert words in mistake.message
