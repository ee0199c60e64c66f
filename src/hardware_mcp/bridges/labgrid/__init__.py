"""`driver: labgrid`: the places of a coordinator. Nothing is imported here, so the worker starts fast."""
