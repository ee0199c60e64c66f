hard_limits:
  setpoint_c: {min: 5, max: 80}
  dispense.volume_ul: {min: 1, max: 5000}

soft_limits:
  setpoint_c: {max: 65}

interlocks:
  - name: lid
    guards: [dispense, purge]
    require: lid_closed && temperature_c < 70
    hint: Shut the lid and wait until the syringe is under 70 °C.

e_stop:
  safe_state: {heater_on: false}

audit:
  reads: true
