hard_limits:
  inject.volume_ul: &volume {min: 0.5, max: 20}
  inject_standard.volume_ul: *volume
  inject_standard.concentration_mg_per_ml: {min: 0, max: 50}

interlocks:
  - name: leak
    guards: [inject, inject_standard]
    require: "!leak"
    period_ms: 1000
    hint: The eluent is flammable. Have a person find the leak and dry the sensor.
  - name: pressure
    guards: [inject, inject_standard]
    require: pressure_bar <= 400
    period_ms: 1000
    hint: The column or a frit is blocked. Have a person flush or change it.

e_stop:
  safe_state: {}
  note: Stops the pump. The chromatogram is lost, and what is left on the column comes off in the next run, so run a blank.
