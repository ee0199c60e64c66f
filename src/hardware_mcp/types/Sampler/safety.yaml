hard_limits:
  sample.volume_ul: {min: 5, max: 500}
  sample.diluent_ul: {min: 0, max: 2000}

interlocks:
  - name: guard
    guards: [sample]
    require: guard_closed
    hint: The needle can pierce a hand. Have a person close the guard.

e_stop:
  safe_state: {}
  note: Stops the syringe and the needle where they are. The needle may be in a vial, and may hold sample.
