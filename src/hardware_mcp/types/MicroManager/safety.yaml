# These span many microscopes. Give each unit its own travel, objectives and lasers in instance.md.
hard_limits:
  light_on: {allowed: [false]}
  exposure_ms: {min: 0.01, max: 10000}
  move_stage_absolute.x_um: {min: -150000, max: 150000}
  move_stage_absolute.y_um: {min: -150000, max: 150000}
  move_z.z_um: {min: -30000, max: 30000}
  autofocus.range_um: {min: 1, max: 1000}
  run_laser_exposure.wavelength_nm: {min: 300, max: 1300}
  run_laser_exposure.power_mw: {min: 0.01, max: 500}
  run_laser_exposure.duration_ms: {min: 1, max: 60000}

interlocks:
  - name: enclosure
    guards: [run_laser_exposure]
    require: enclosure_closed
    while: laser_on
    hint: Close the enclosure. Its switch is named under `enclosure` in the settings of connection.yaml.

e_stop:
  safe_state: {light_on: false}
  # A camera cannot be interrupted, so this outlasts the longest exposure.
  timeout_ms: 15000
  note: Closes every shutter, and stops the stage and the focus drive. A turret finishes its turn.
