hard_limits:
  spin.speed_rpm: {min: 100, max: 4000}
  spin.duration_s: {min: 1, max: 3600}

soft_limits:
  spin.speed_rpm: {max: 3000}  # above this, a person confirms that the labware is rated for it

interlocks:
  - name: lid
    guards: [spin]
    require: "!lid_open"
    period_ms: 2000
    hint: The lid must stay closed until the rotor stands, and the window must show that it is.

e_stop:
  safe_state: {}
  timeout_ms: 60000  # the rotor runs down
  note: >-
    Brings the window forward and clicks Stop, and is confirmed only once the window shows that the rotor stands.
    It cannot get past a dialog or a locked screen: then use the unit's own stop button.
