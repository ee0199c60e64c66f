# Tighten them to the unit's optics in instance.md. A filter reader lists its filters under `allowed`.
hard_limits:
  read_absorbance.wavelength_nm: {min: 200, max: 1000}
  read_fluorescence.excitation_nm: {min: 250, max: 850}
  read_fluorescence.emission_nm: {min: 250, max: 850}
  read_fluorescence.focal_height_mm: {min: 0, max: 25}

e_stop:
  safe_state: {}
  remote: false
  note: >-
    PyLabRobot has no stop that every reader understands. A reading or a move of the tray that has begun runs to its
    end, and nothing follows it, so the plate may stay inside.
