"""What hardly any source says, and an engineer must."""

from hardware_mcp.onboarding.generator.draft import Draft, Edit

STOP_NAMES = ("emergency_stop", "e_stop", "estop", "stop_all", "halt", "abort", "stop")


def choose_halt(draft: Draft) -> None:
    """An action that is named like a stop is proposed as the halt. A review shows it like any write."""
    simple = {name: each for name, each in draft.actions.items() if not each.parameters}
    draft.halt = draft.halt or next((simple[name] for name in STOP_NAMES if name in simple), None)
    if draft.halt:
        return
    if draft.driver == "python":
        draft.ask(
            "stop", "No method is named like a stop. If there is one, call it from `halt` in driver.py."
        )
        return
    choices: dict[str, list[Edit]] = {"none": []}
    for name, action in simple.items():
        choices[name] = [Edit(path=["protocol", draft.driver, "halt"], value=action.wire)]
    for name, each in draft.properties.items():
        if each.set is not None and (each.value.type == "boolean" or 0 in (each.value.allowed or ())):
            off = False if each.value.type == "boolean" else 0
            choices[name] = [Edit(path=["safety", "e_stop"], value={"safe_state": {name: off}})]
    text = "Which action stops the instrument, or which setting, once off? With none, it has no remote stop."
    draft.ask("stop", text, None, choices)


def ask_the_usual(draft: Draft) -> None:
    if draft.left_out:
        draft.ask("left_out", f"These were left out. Is any needed? {' '.join(draft.left_out)}")
    if unseen := [name for name, each in draft.actions.items() if not each.followed]:
        draft.ask(
            "finish",
            f"These count as done once the call returns, within 10 s: {', '.join(unseen)}. Does any go on "
            "after that? Give it a `timeout_ms` in capabilities.yaml, and wait for its end, as with `until`.",
        )
    if followed := [name for name, each in draft.actions.items() if each.followed]:
        draft.ask(
            "deadline",
            f"These are halted after one hour: {', '.join(followed)}. Is that right for each? "
            "It is their `timeout_ms` in capabilities.yaml.",
        )
    if draft.actions or any(each.set is not None for each in draft.properties.values()):
        draft.ask(
            "interlocks",
            "No interlock or precondition is generated. Does a write need one, such as a closed lid?",
        )
