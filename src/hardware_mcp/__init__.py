"""The layer between AI agents and laboratory hardware."""
