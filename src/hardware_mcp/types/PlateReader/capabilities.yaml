x-read: &read
  inventory:
    - {do: need, at: tray, open: true}
  effects: {tray_out: true}
  duration_ms: 30000
  timeout_ms: 900000
  reversible: true
x-tray: &tray {duration_ms: 4000, timeout_ms: 120000, reversible: true}
x-wavelength: &wavelength {type: integer, unit: nm}

properties:
  tray_out:
    access: get
    type: boolean
    description: Whether the driver has moved the tray out. It is false after connecting, wherever the tray is.
  backend: {access: get, type: string, description: The PyLabRobot backend that drives it.}
  reads_absorbance: {access: get, type: boolean, description: Whether that backend can.}
  reads_fluorescence: {access: get, type: boolean, description: Whether that backend can.}

slots:
  tray: {accepts: [plate], reachable_if: tray_out}

actions:
  open_tray: {<<: *tray, description: "Move the tray out, to load or take a plate.", effects: {tray_out: true}}
  close_tray: {<<: *tray, description: Draw the tray in., effects: {tray_out: false}}
  read_absorbance:
    <<: *read
    description: Draw the plate in, read every well and move it out again. Gives `values` by well, in OD.
    parameters: {wavelength_nm: *wavelength}
    preconditions:
      - {require: reads_absorbance, hint: PyLabRobot cannot read absorbance on this reader. Use another.}
  read_fluorescence:
    <<: *read
    description: The same for fluorescence, in the reader's own units.
    parameters:
      excitation_nm: *wavelength
      emission_nm: *wavelength
      focal_height_mm: {type: number, unit: mm, default: 7.0}
    preconditions:
      - {require: reads_fluorescence, hint: PyLabRobot cannot read fluorescence on this reader. Use another.}
      - {require: args.emission_nm > args.excitation_nm, hint: A dye emits at a longer wavelength than it absorbs.}
    side_effects: Each reading bleaches the dye a little.
