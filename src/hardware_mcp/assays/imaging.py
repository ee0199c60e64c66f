"""Operations of a microscope."""

from hardware_mcp.plugin import Flag, LabwareOperation, PlanBuilder


class Image(LabwareOperation):
    """Take one frame."""

    position, classes = 80, ("microscope",)
    autofocus: Flag = False

    def compile(self, plan: PlanBuilder) -> None:
        """With no labware in the plan, it images whatever is on the stage."""
        barcode = plan.labware(self.labware)
        device = plan.choose_device([barcode] if barcode else [])
        if barcode:
            plan.mark_measured(barcode)
            # A stage is homed before the plate is on it.
            plan.enable(device, "autofocus" if self.autofocus else "acquire_image", {})
            plan.load(device, [barcode], "acquire_image")
        if self.autofocus:
            plan.invoke(device, "autofocus", {}, main=False)
        plan.invoke(device, "acquire_image", {})
