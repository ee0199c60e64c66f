"""The layer between AI agents and laboratory hardware."""

# Every command imports this package, so it imports nothing until a name is used; not even `typing`.
# Without the annotation, Jedi (the completion of Jupyter and Spyder) takes the imports below for dead code.
TYPE_CHECKING: bool = False
if TYPE_CHECKING:
    from hardware_mcp.client.asynchronous import AsyncLab
    from hardware_mcp.client.lab import Lab, stop
    from hardware_mcp.model.errors import DeviceFault, LabError, OutcomeUnknown, Refused

__all__ = ["AsyncLab", "DeviceFault", "Lab", "LabError", "OutcomeUnknown", "Refused", "stop"]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from importlib import import_module

        homes = {"Lab": "client.lab", "stop": "client.lab", "AsyncLab": "client.asynchronous"}
        home = homes.get(name, "model.errors")
        return getattr(import_module(f"{__name__}.{home}"), name)

    def __dir__() -> list[str]:
        return __all__
