hard_limits:
  spin.speed_rpm: {min: 100, max: 4000}
  spin.duration_s: {min: 1, max: 3600}

soft_limits:
  spin.speed_rpm: {max: 3000}  # above this, a person confirms that the labware is rated for it

interlocks:
  - name: lid
    while: spinning
    guards: [spin]
    require: "!lid_open"
    hint: The lid must stay closed until the rotor stands.

e_stop:
  safe_state: {}
  timeout_ms: 60000  # the rotor runs down
  note: Brakes the rotor, and is confirmed only once that stands. The lid stays locked.
