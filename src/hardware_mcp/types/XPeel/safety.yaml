hard_limits:
  seal_threshold: {min: 0, max: 999}
  peel.parameter_set: {min: 1, max: 9}
  peel.adhere_s: {min: 2.5, max: 10}
  calibrate_sensor.margin: {min: 10, max: 400}

e_stop:
  safe_state: {}
  remote: false
  note: >-
    The XPeel has no remote stop. A stop keeps further commands from being sent, but a cycle that has begun
    runs to its end. To interrupt it, press the stop button on the unit.
