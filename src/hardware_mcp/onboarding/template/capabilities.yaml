properties:
  speed_rpm: {access: get_set, type: integer, unit: rpm, description: Speed at which it stirs.}
  running: {access: get, type: boolean, description: Whether the motor turns.}
  lid_closed: {access: get, type: boolean, description: Lid switch.}

actions:
  start:
    description: Start stirring.
    preconditions:
      - {require: speed_rpm > 0, hint: Set speed_rpm first.}
    effects: {running: true}
    duration_ms: 500
    reversible: true
  finish:
    description: Stop stirring.
    effects: {running: false}
    duration_ms: 500
    reversible: true
