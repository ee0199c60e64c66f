#!/bin/sh
# Provides ROS 2's own client library and middleware, as repackaged for pip, for tests/bridges/test_ros2.py.
# Neither Debian 12 nor conda-forge builds rclpy.
# They get .venv-ros2/, which git ignores. Without this, those tests are skipped.
set -euf
own="$(dirname "$0")/.venv-ros2"
wanted="ros-rclpy==9.1.* ros-rmw-fastrtps-cpp==9.3.* ros-std-msgs ros-std-srvs ros-sensor-msgs ros-test-msgs"

if command -v uv >/dev/null; then
    [ -d "$own" ] || uv venv --quiet --python "${PYTHON:-python3}" "$own"
    uv pip install --quiet --compile-bytecode --python "$own/bin/python" $wanted
else
    [ -d "$own" ] || "${PYTHON:-python3}" -m venv "$own"
    "$own/bin/python" -m pip install --quiet $wanted
fi
