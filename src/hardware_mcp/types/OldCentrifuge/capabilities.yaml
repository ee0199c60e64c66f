x-lid: &lid
  preconditions: [{require: "!spinning", hint: Wait until the rotor stands.}]
  duration_ms: 3000
  timeout_ms: 900000  # generous, since a simulation runs faster and OCR does not
  reversible: true

properties:
  spinning: {access: get, type: boolean, description: "Whether the rotor turns, also as it runs down."}
  lid_open: {access: get, type: boolean, description: Whether the lid is open.}
  spin_state:
    access: get
    type: string
    enum: [idle, running, done, imbalance]
    description: How the last spin stands.
  max_imbalance_g: {access: get, type: number, unit: g, description: By how much the two buckets may differ.}
  set_speed_rpm: {access: get, type: integer, unit: rpm, description: The speed that the program has taken.}
  set_duration_s: {access: get, type: integer, unit: s, description: The time that the program has taken.}

slots:
  bucket1: &bucket {accepts: [plate, vial_rack], reachable_if: lid_open}
  bucket2: *bucket

actions:
  open_lid: {<<: *lid, description: "Open the lid, to load or unload.", effects: {lid_open: true}}
  close_lid: {<<: *lid, description: Close and lock the lid., effects: {lid_open: false}}
  spin:
    description: Run up, hold the speed for duration_s, and run down. It ends when the rotor stands.
    parameters:
      speed_rpm: {type: integer, unit: rpm}
      duration_s: {type: integer, unit: s}
    preconditions:
      - {require: "!lid_open", hint: Invoke close_lid.}
      - {require: "!spinning", hint: Wait until the rotor stands.}
    effects: {spinning: false, spin_state: done}
    side_effects: Drives solids and cells to the bottom.
    duration_ms: 60000
    timeout_ms: 4500000
