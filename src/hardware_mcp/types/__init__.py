"""The HardwareType folders that ship with the package."""
