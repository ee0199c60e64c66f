"""Making, adding and testing HardwareType folders."""
