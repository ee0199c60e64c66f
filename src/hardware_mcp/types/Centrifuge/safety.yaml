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
  # An alarm alone ends no action, so the spin would wait for its deadline.
  - name: balance
    guards: [spin]
    require: spin_state != 'imbalance'
    hint: The rotor shook. Have a person look at the buckets and balance them.

e_stop:
  safe_state: {}
  timeout_ms: 60000  # the rotor runs down
  note: Brakes the rotor, and is confirmed only once that stands. The lid stays locked.
