"""The base class of analysis methods, which the plan step `analyze` names."""

from abc import abstractmethod

from hardware_mcp.model.measurement import Analysis, Measurement
from hardware_mcp.model.schema import Section


class AnalysisMethod(Section):
    """Its fields are its options. One that offers several models has the field `model`."""

    @abstractmethod
    def analyze(self, measurements: list[Measurement]) -> Analysis:
        """It runs in a thread whenever results are asked for. What it raises is reported with them."""
