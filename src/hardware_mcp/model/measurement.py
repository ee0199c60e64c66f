"""Measurements, and what an analysis makes of them."""

from hardware_mcp.model.concentration import Concentration
from hardware_mcp.model.record import Omitted, Record


class Measurement(Record):
    """One number that an instrument gave. What is not known, or was not measured, is null and never zero."""

    plate: str | None = None
    well: str | None = None
    sample: str | None = None
    role: str | None = None
    quantity: str
    """Such as `absorbance`."""
    value: float | None
    unit: str | None = None
    wavelength_nm: float | None = None
    time_s: float | None = None
    """Since the run was made."""
    device: str | None = None
    step: int | None = None
    """The number of the compiled step."""
    condition: dict[str, float] = {}
    """The point of the sweep, such as `{"speed_rpm": 400}`."""
    flags: list[str] = []
    samples: Omitted[list[str]] = None
    """Only of a pool. This and what follows is as the well was when it was read."""
    concentrations: Omitted[dict[str, Concentration]] = None
    dilution: Omitted[float] = None
    columns: Omitted[dict[str, str]] = None
    """What else the plate map said."""


class FittedParameter(Record):
    value: float
    uncertainty: float | None = None
    """One standard deviation."""
    low: float | None = None
    high: float | None = None
    """With `low`, the 95% interval."""


class AnalysedSample(Record):
    sample: str
    concentration: float | None = None
    unit: str | None = None
    cv_percent: float | None = None
    n: int
    flags: list[str] = []


class Analysis(Record):
    """What a method makes of measurements. A method may subclass it, to give further keys."""

    method: str = ""
    """It is filled in for the method, as is `model`."""
    model: str | None = None
    parameters: dict[str, FittedParameter] = {}
    samples: list[AnalysedSample] = []
    flags: list[str] = []
    error: str | None = None
    """Why there is no analysis."""
