"""Turns a command's `file` arguments into artifact ids, which binds all later checks to those bytes."""

import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from hardware_mcp.journal.artifacts import ID, Artifacts
from hardware_mcp.kernel.action_files import file_parameters, take
from hardware_mcp.kernel.devices.registry import Devices
from hardware_mcp.kernel.job import Command
from hardware_mcp.model.access import UPLOADS, Caller
from hardware_mcp.model.clock import Clock
from hardware_mcp.model.errors import Refused
from hardware_mcp.safety.permission import require_action, require_image_source
from hardware_mcp.safety.request import convert_args, find_action


async def store_file_arguments(
    devices: Devices,
    artifacts: Artifacts,
    clock: Clock,
    current_caller: Callable[[], Caller],
    command: Command,
) -> Command:
    """Storing a file takes time, so `current_caller` is asked for the grants before and after."""
    try:
        policy = devices.real(command.device).policy
        action = find_action(policy, command.name, is_set=command.is_set)
        names = [
            name for name in file_parameters(action) if name in convert_args(policy, action, command.args)
        ]
    except Refused:
        return command  # The pipeline gives the same refusal.
    artifact_ids = {}
    for name in names:
        caller, argument = current_caller(), command.args[name]
        require_action(caller, policy, action, clock.now())
        artifact_ids[name] = await take(artifacts, devices.policy, argument, caller.name, command.action_id)
        if action.spec.category == "flash":
            is_from = _source_test(devices.policy.root, argument, artifact_ids[name])
            require_image_source(current_caller(), policy, is_from, clock.now())
    return replace(command, args={**command.args, **artifact_ids}) if names else command


def _source_test(lab: Path, argument: str, artifact_id: str) -> Callable[[str], bool]:
    """Whether the image, which is now stored as `artifact_id`, comes from a source that a grant names."""

    def real(path: str) -> Path:
        return Path(os.path.realpath(os.path.normpath(lab.absolute() / path)))

    def is_from(source: str) -> bool:
        if ID.fullmatch(source.lower()):
            return source.lower() == artifact_id
        if source == UPLOADS or ID.fullmatch(argument.strip().lower()):
            return source == UPLOADS and argument.strip().lower() == artifact_id
        return real(argument).is_relative_to(real(os.path.expanduser(source)))  # noqa: PTH111 - never raises

    return is_from
