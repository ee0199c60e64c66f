hard_limits:
  setpoint_c: {min: 0, max: 310}
  speed_rpm: {min: 50, max: 1500}

soft_limits:
  setpoint_c: {max: 100}  # above this, a person confirms that the vessel and its contents can take it

e_stop:
  safe_state: {heater_on: false, mixing_on: false}
  timeout_ms: 30000  # the motor runs down
  note: >-
    Switches off the heater and the motor. Only the motor's rest is measured, since the unit cannot say whether it heats.
    The plate stays hot, and a reaction that is no longer stirred can boil over.

watchdog:
  period_ms: 10000
