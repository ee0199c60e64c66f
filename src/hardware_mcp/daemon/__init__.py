"""The process that serves a lab: its wiring, its life, backups and notifications."""
