hard_limits:
  setpoint_c: {min: -50, max: 200}  # tighten these in instance.md to the model and its fluid

soft_limits:
  setpoint_c: {min: 5, max: 80}  # beyond these, a person confirms that the bath does not hold plain water

e_stop:
  safe_state: {circulating: false}
  note: Stops the pump, the heater and the cooling. The bath stays hot or cold for a long time.
