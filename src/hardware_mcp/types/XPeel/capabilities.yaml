x-free: &free
  - require: "!panel_in_use"
    hint: Someone is using the front panel, or the unit is starting up. Wait until panel_in_use is false.

properties:
  busy: {access: get, type: boolean, description: "Whether it is at work, for us or for the front panel."}
  panel_in_use:
    access: get
    type: boolean
    description: Whether someone is using the front panel, or the unit is starting up.
  supply_peels:
    access: get
    type: integer
    initial: 500
    description: Peels left on the supply roll, in tens. Unknown after power-up; the last count while it moves.
  takeup_peels:
    access: get
    type: integer
    initial: 500
    description: Peels that the take-up spool has room for, counted in the same way.
  last_codes:
    access: get
    type: string
    description: The codes that the last motion left, such as "04,20". They may be old. Unknown while it moves.
  firmware: {access: get, type: string, description: Firmware version.}
  seal_threshold:
    access: get_set
    type: integer
    description: The seal sensor's threshold. Setting it selects the unit's "higher" mode.
    preconditions: *free
    side_effects: A wrong threshold makes every peel look failed, or every peel look done.

slots:
  nest: {accepts: [plate], description: "The conveyor, where it is extended."}

consumables:
  tape: {description: Peels left on the supply roll.}

actions:
  peel:
    description: Take the seal off the plate on the conveyor. Fails if the sensor still sees a seal.
    parameters:
      seal_type:
        type: string
        enum: [standard, adhesive_foil, heat_seal_film, heat_seal_foil]
        default: standard
        description: >-
          A preset: a slow pull from the default position, after 2.5, 5, 7.5 or 10 s of adhesion in this order.
          These are starting points, not the vendor's values.
      parameter_set:
        type: integer
        optional: true
        description: >-
          Overrides the preset. The pull starts at -2 mm (1, 2), the default position (3, 4), +2 mm (5, 6) or
          +4 mm (7, 8); odd is fast and even is slow. 9 is the set stored in the unit.
      adhere_s:
        type: number
        unit: s
        enum: [2.5, 5, 7.5, 10]
        optional: true
        description: Overrides the preset's time for the tape to stick.
    preconditions: *free
    inventory:
      - {do: unseal, at: nest, seal_type: args.seal_type}
      - {do: use, consumable: tape}
    side_effects: The wells are open to the air afterwards. Uses up one length of tape.
    duration_ms: 20000
    timeout_ms: 90000
    reversible: false
  seal_check:
    description: Look for a seal on the plate. Gives `sealed`.
    <<: &motion {preconditions: *free, duration_ms: 5000, timeout_ms: 60000, reversible: true}
  calibrate_sensor:
    description: >-
      With a sealed plate on the conveyor, find the threshold at which the sensor loses the seal, and set it a
      margin away from there. Afterwards, run seal_check on a bare plate.
    parameters:
      margin: {type: integer, default: 100, description: In sensor counts.}
      mode:
        type: string
        enum: [higher, lower]
        default: higher
        description: Which of the unit's two threshold modes to use. Try the other if a bare plate looks sealed.
    preconditions: *free
    side_effects: Runs about 13 seal checks. If it ends early, nothing is peeled until the threshold has been set again.
    require_operator: true
    duration_ms: 70000
    timeout_ms: 600000
  plate_check:
    description: Choose whether the unit refuses to peel when it finds no plate.
    parameters:
      enabled: {type: boolean}
    preconditions: *free
    reversible: true
  reset:
    description: Feed fresh tape, and home the elevator and the conveyor.
    <<: *motion
    side_effects: Uses some tape.
    reversible: false
  restart:
    description: Restart the unit as a power cycle would. It homes and clears its codes.
    <<: *motion
    side_effects: The tape counts become unknown.
  move_in: {<<: *motion, description: Draw the conveyor in.}
  move_out: {<<: *motion, description: "Extend the conveyor, to load or take a plate."}
  move_up: {<<: *motion, description: Raise the elevator.}
  move_down: {<<: *motion, description: Lower the elevator.}
  advance_tape: {<<: *motion, description: Advance the tape by 10 mm., reversible: false}
