"""An agent that has never seen the lab peels a plate."""

from hardware_mcp.demo.client import Agent, expect, refusal_in

PEELER = "peeler-01"


async def walk(agent: Agent) -> None:
    agent.tell("heading", "Discover what the lab has")
    for device in (await agent.call("discover"))["devices"]:
        derived = (await agent.quietly("describe", device=device["name"])).get("derived_twin")
        kind = "on a derived twin, as its extra is not installed" if derived else "simulated"
        agent.says(f"{device['name']:<14}{device['class']:<16}{device['state']:<9}{kind}")

    agent.tell("heading", "Understand the peeler, and read what earlier users learnt")
    about = await agent.call("describe", device=PEELER)
    agent.says(f"peel: {about['actions']['peel']['description']} {about['actions']['peel']['side_effects']}")
    agent.says(f"stop: {about['stop']['note'].partition('. ')[0]}.")
    for lesson in about["experience"]:
        agent.says(f"lesson: {lesson['title']}. {lesson['recommendation']}")

    agent.tell("heading", "Connect: take the peeler, and ask it over its wire protocol")
    await agent.call("acquire", devices=[PEELER])
    readings = (await agent.call("get", device=PEELER, names=["firmware", "busy"]))["readings"]
    agent.says(", ".join(f"{name} = {reading['value']}" for name, reading in readings.items()))

    agent.tell("heading", "Ask for something wrong: nothing is sent, and the refusal teaches")
    peel = {"device": PEELER, "action": "peel", "action_id": "demo-peel"}
    error = refusal_in(await agent.call("invoke", **peel, args={"parameter_set": 12}))
    agent.says(f"refused ({error['code']}): {error['message']} {error['hint']}")

    agent.tell("heading", "Act. Asking twice, as after a lost answer, peels once")
    record = expect(await agent.call("invoke", **peel, args={"parameter_set": 4}))
    agent.says(f"succeeded, confirmed by {record.confirmed_by}, after {record.duration_s:.0f} simulated s")
    again = expect(await agent.call("invoke", **peel, args={"parameter_set": 4}))
    agent.says(f"succeeded, replayed = {again['replayed']}")
    await agent.call("release", devices=[PEELER])

    agent.tell("heading", f"The log, which is also in HardwareInstance/{PEELER}/log/")
    for each in reversed((await agent.call("history", device=PEELER))["actions"]):
        agent.says(f"{each['requested_at']}  {each['agent']}  {each['action']}  {each['status']}")
