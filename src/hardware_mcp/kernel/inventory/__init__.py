"""The live inventory: its locks, reservations, history and views."""
