hard_limits:
  speed_rpm: {min: 0, max: 1500}

interlocks:
  - name: lid
    guards: [start]
    require: lid_closed
    hint: Close the lid.
