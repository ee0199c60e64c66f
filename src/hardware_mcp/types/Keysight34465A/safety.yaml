hard_limits:
  range_v: {allowed: [0.1, 1, 10, 100, 1000]}
  nplc: {allowed: [0.02, 0.06, 0.2, 1, 10, 100]}
  measure_voltage.samples: {min: 1, max: 10000}

e_stop:
  safe_state: {}
  note: Ends a measurement. The meter stays connected to whatever is on its terminals.
