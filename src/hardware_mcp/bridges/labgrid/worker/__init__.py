"""The process in which labgrid's drivers run for one lease: they block, and cannot share threads."""

MAX_CONSOLE_BYTES = 64 * 10**6
"""Of one lease. What comes after that is dropped."""
FLASH_LOCK = "flash.lock"
"""In the place's folder. A worker holds it while it flashes, which can outlast the daemon."""
