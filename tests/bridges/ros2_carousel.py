"""The how-to's carousel as a real ROS 2 node. It runs under the Python that has rclpy.

Each line of input is JSON that changes its state, and is answered with that. It leaves when the input ends.
"""

import json
import os
import sys
import threading
import time

import rclpy
from rclpy.action import ActionServer, CancelResponse, GoalResponse
from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.executors import MultiThreadedExecutor
from rclpy.qos import DurabilityPolicy, QoSProfile, qos_profile_sensor_data
from sensor_msgs.msg import Temperature
from std_msgs.msg import Bool, Int8
from std_srvs.srv import SetBool, Trigger
from test_msgs.action import Fibonacci

state = {"celsius": 21.5, "speed": 0, "goals": 0, "begun": 0, "turning": 0, "stops": 0, "trouble": ""}
changed = threading.Condition()
rclpy.init()
node = rclpy.create_node("carousel", namespace="/carousel")
temperature = node.create_publisher(Temperature, "temperature", qos_profile_sensor_data)
speed = node.create_publisher(Int8, "speed", 1)
lamp = node.create_publisher(Bool, "lamp", QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL))


def publish():
    speed.publish(Int8(data=state["speed"]))
    if state["trouble"] != "mute":
        temperature.publish(Temperature(temperature=state["celsius"]))


def switch_lamp(request, response):
    if state["trouble"] == "bulb":
        return SetBool.Response(success=False, message="The bulb is missing")
    lamp.publish(Bool(data=request.data))
    return SetBool.Response(success=True)


def stop(request, response):
    state["stops"] += 1
    return Trigger.Response(success=True)


def accept(goal):
    state["goals"] += 1
    with changed:
        changed.wait_for(lambda: state["trouble"] != "dither")
    return GoalResponse.REJECT if state["trouble"] == "reject" else GoalResponse.ACCEPT


def turn(goal):
    state["turning"], made = 1, 0
    state["begun"] += 1
    while made < goal.request.order and not goal.is_cancel_requested and state["trouble"] != "jam":
        made += 1
        goal.publish_feedback(Fibonacci.Feedback(sequence=[made]))
        time.sleep(0.03)
    if goal.is_cancel_requested:
        time.sleep(0.2)  # It brakes, so that a stop which does not wait is found out.
    state["turning"] = 0
    (
        goal.canceled
        if goal.is_cancel_requested
        else goal.abort
        if made < goal.request.order
        else goal.succeed
    )()
    return Fibonacci.Result(sequence=[made])


lamp.publish(Bool(data=False))
node.create_timer(0.05, publish)
node.create_subscription(Int8, "speed_command", lambda message: state.update(speed=message.data), 10)
node.create_service(SetBool, "switch_lamp", switch_lamp)
node.create_service(Trigger, "stop", stop)
server = ActionServer(
    node,
    Fibonacci,
    "turn",
    turn,
    callback_group=ReentrantCallbackGroup(),
    goal_callback=accept,
    cancel_callback=lambda _: (
        CancelResponse.REJECT if state["trouble"] == "stubborn" else CancelResponse.ACCEPT
    ),
)
executor = MultiThreadedExecutor(4)
threading.Thread(target=rclpy.spin, args=(node, executor), daemon=True).start()
for line in sys.stdin:
    with changed:
        state.update(json.loads(line))
        changed.notify_all()
    print(json.dumps(state), flush=True)
executor.shutdown(0, wait_for_threads=False)  # It leaves in mid-turn.
server.destroy()
node.destroy_node()
time.sleep(0.3)  # Its farewell is sent by another thread. Without that, it lingers for its lease of 20 s.
rclpy.shutdown()
os._exit(0)
