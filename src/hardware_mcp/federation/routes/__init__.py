"""How each operation crosses the gateway. `router` picks the way by its `route`."""
