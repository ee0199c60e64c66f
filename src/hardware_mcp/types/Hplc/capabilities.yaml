x-volume: &volume {type: number, unit: uL, resolution: 0.1, default: 5}
x-run: &run
  preconditions: [{require: eluent_ml >= 10, hint: The pump must not run dry. Have a person refill the eluent.}]
  duration_ms: 130000
  timeout_ms: 600000

properties:
  running: {access: get, type: boolean, description: Whether a chromatogram is being recorded.}
  pressure_bar: {access: get, type: number, unit: bar, poll_ms: 5000, description: At the head of the column.}
  eluent_ml: {access: get, type: number, unit: mL, description: What is left in the bottle. A run takes 1 mL.}
  leak: {access: get, type: boolean, description: Whether the leak sensor is wet.}

slots:
  tray: {accepts: [plate, vial_rack], description: The autosampler's tray.}
  waste: {accepts: [waste], description: The bottle in which samples end. The eluent is not booked.}

actions:
  inject:
    <<: *run
    description: >-
      Inject from a well and record for two minutes. Gives `chromatogram`, the id of a CSV file, and `limit_mau`,
      where the detector saturates.
    parameters:
      source: {type: string, description: "tray, or the barcode of what stands in it."}
      source_well: {type: string, description: Such as A1.}
      volume_ul: *volume
    inventory:
      - {do: need, at: args.source, well: args.source_well}
      - {do: transfer, at: args.source, well: args.source_well, to: waste, volume_ul: args.volume_ul}
  inject_standard:
    <<: *run
    description: The same for a standard or a control, which it dilutes from a reference stock. A concentration of 0 is a blank.
    parameters:
      substance: {type: string, max_length: 80}
      concentration_mg_per_ml: {type: number, unit: mg/mL, resolution: 0.001}
      volume_ul: *volume
