hard_limits:
  setpoint_c: {min: 0, max: 95}
  speed_rpm: {min: 200, max: 3000}

soft_limits:
  speed_rpm: {max: 2000}  # above this, a person confirms that the labware stays on and the liquid in

e_stop:
  safe_state: {heater_on: false, mixing_on: false}
  timeout_ms: 30000  # the plate runs down, and homing cannot be interrupted
  note: Switches off the heater and the shaker. The latch stays closed, the plate is not homed, and it stays hot.
