"""A pipetting robot. It does the steps that the inventory has judged, a stroke at a time."""

from collections.abc import Sequence
from typing import Any

from hardware_mcp.driver import Args, DeviceFault, LinkError, OutcomeUnknown, Result

from .simulated_robot import SimulatedRobot
from .strokes import Declined, Robot, Stroke, job_of

SETTINGS = ("backend", "options", "deck", "slots", "labware", "trash", "channel")


class LiquidHandler:
    def __init__(self, setup: Any) -> None:
        settings, where = setup.settings, setup.connection
        if unknown := sorted(settings.keys() - set(SETTINGS)):
            raise ValueError(f"There is no setting {unknown[0]}. Valid: {', '.join(SETTINGS)}.")
        self._robot: Robot
        if where.simulated and "backend" not in settings:
            self._robot = SimulatedRobot(where.host, where.port)
        else:
            from .backends import connect

            self._robot = connect(settings)

    def close(self) -> None:
        self._robot.close()

    def get_initialised(self) -> bool:
        return self._robot.initialised

    def get_backend(self) -> str:
        return self._robot.backend

    def get_pipettes(self) -> str:
        return self._robot.pipettes if self._robot.initialised else "Not known before initialise."

    def get_liquid_classes(self) -> str:
        return ", ".join(self._robot.liquid_classes)

    def get_can_multi_dispense(self) -> bool:
        return self._robot.multi_dispense

    def act(self, name: str, args: Args, ctx: Any) -> Result:
        """Which wells, tips and volumes the arguments mean is in the inventory's steps."""
        if name == "initialise":
            self._initialise()
            return Result(confirmed_by="signal")
        self._carry_out(ctx, args)
        steps = ctx.inventory["steps"]
        if name == "transfer":
            return Result({"wells": [step["well"] for step in steps if step["do"] == "dispense"]}, "signal")
        if name == "pick_up_tip":
            return Result({"tips": steps[0]["labware"], "well": steps[0]["well"]}, "signal")
        return Result(confirmed_by="signal")

    def _initialise(self) -> None:
        """Not part of `open`, since PyLabRobot's setup moves the robot."""
        if not self._robot.initialised:
            try:
                self._robot.initialise()
            except LinkError:
                raise
            except Exception as error:
                raise DeviceFault(f"The robot could not be set up: {error!r}"[:500]) from error

    def _carry_out(self, ctx: Any, args: Args) -> None:
        ctx.report_steps(0)
        job = job_of(ctx.inventory, args.get("liquid_class"))
        self._robot.prepare(job)
        for index, stroke in enumerate(job.strokes):
            ctx.checkpoint()
            ctx.progress(index / len(job.strokes), f"{stroke.do} at {stroke.where}")
            ctx.report_steps(stroke.steps.start, stroke.channels)
            if not self._perform(stroke):
                raise self._after_clog(ctx, job.strokes, index)
            ctx.report_steps(stroke.steps.stop)

    def _perform(self, stroke: Stroke) -> bool:
        """False if a tip is clogged, so that nothing has moved."""
        try:
            self._robot.perform(stroke)
        except Declined as cause:
            if str(cause) == "clogged":
                return False
            message = f"The robot could not {stroke.do} at {stroke.where}: {cause}."
            raise DeviceFault(message, device_codes=[str(cause)], partial=True) from None
        except LinkError:
            raise
        except OSError as error:
            raise OutcomeUnknown(f"The link failed during {stroke.do}: {error!r}"[:500]) from error
        except Exception as error:
            # No backend says whether liquid had moved by then.
            message = f"The robot failed to {stroke.do} at {stroke.where}: {error!r}"
            raise DeviceFault(message[:500], partial=True) from error
        return True

    def _after_clog(self, ctx: Any, strokes: Sequence[Stroke], index: int) -> DeviceFault:
        """Empty tips are thrown away, if the action would have done that later."""
        clogged = strokes[index]
        reached = clogged.steps.start
        done, hint = list(range(reached)), "Discard the tip, and take another."
        ctx.report_steps(reached)
        drop = next((each for each in strokes[index:] if each.do == "drop_tip"), None)
        if drop and not clogged.load_ul:
            ctx.checkpoint()
            ctx.report_steps(reached, drop.steps.stop - reached)
            self._perform(drop)
            ctx.report_steps(reached)
            done += drop.steps
            hint = "The tip was thrown away. Transfer again to the wells that are not done."
        message = f"The tip is clogged, and did not {clogged.do} at {clogged.where}."
        return DeviceFault(message, hint=hint, device_codes=["clogged"], done=done)
