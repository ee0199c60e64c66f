x-ready: &ready
  require: powered && homed
  hint: Invoke home. It switches the motors on, and homes the arm if it needs that.
x-empty: &empty
  require: "!holding"
  hint: The fingers seem to hold labware. Place it, or have a person take it and correct the inventory.
x-slot: &slot {type: string, description: "A slot in relations.yaml, such as hotel/1."}
x-labware: &labware {type: string, description: "A slot in relations.yaml, or the barcode of what is in it."}

properties:
  x_mm: {access: get, type: number, unit: mm, description: "Where the gripper is, in the frame base."}
  y_mm: {access: get, type: number, unit: mm}
  z_mm: {access: get, type: number, unit: mm}
  yaw_deg: {access: get, type: number, unit: deg, description: Where the fingers point. 0 is along x.}
  elbow: {access: get, type: string, enum: [left, right], description: Which way the arm is bent.}
  gripper_mm: {access: get, type: number, unit: mm, description: The gripper axis.}
  holding: {access: get, type: boolean, description: Whether the fingers stand at the width of a plate.}
  powered: {access: get, type: boolean, description: Whether the motors are on. A collision switches them off.}
  homed: {access: get, type: boolean}
  speed_percent: {access: get_set, type: integer, description: Of the speed of motion profile 1.}

slots:
  gripper: {accepts: [plate, reservoir, tip_rack, vial_rack], description: What the fingers hold.}

actions:
  home:
    description: Switch the motors on and, unless it is homed already, home the arm.
    preconditions:
      - require: homed || !holding
        hint: Homing moves the fingers. Have a person take the labware, and correct the inventory.
    side_effects: Every joint may move a little.
    effects: {powered: true, homed: true}
    interruptible: false
    duration_ms: 15000
    timeout_ms: 90000
    reversible: true
  transfer:
    description: Carry labware from one slot to another.
    parameters: {source: *labware, destination: *slot}
    preconditions: [*ready, *empty]
    inventory:
      - {do: move, at: args.source, to: args.destination, via: gripper}
    # The deadlines allow for a speed of 1%. The driver notices a stall much sooner.
    <<: &carrying {duration_ms: 15000, timeout_ms: 1800000, reversible: true}
  pick:
    description: Take labware from a slot, and keep it in the gripper.
    parameters: {source: *labware}
    preconditions: [*ready, *empty]
    effects: {holding: true}
    inventory:
      - {do: move, at: args.source, to: gripper}
    <<: *carrying
  place:
    description: Set down what the gripper holds.
    parameters: {destination: *slot}
    preconditions:
      - *ready
      - {require: holding, hint: Pick something up first.}
    effects: {holding: false}
    inventory:
      - {do: move, at: gripper, to: args.destination}
    <<: *carrying
  move_to:
    description: Move the gripper to a pose in a straight line. Limits judge the pose in the frame base.
    pose: true
    parameters:
      frame:
        type: string
        description: "base, tool (x along the fingers, z up, from where it stands) or one in relations.yaml."
      x_mm: {type: number, unit: mm, resolution: 0.001}
      y_mm: {type: number, unit: mm, resolution: 0.001}
      z_mm: {type: number, unit: mm, resolution: 0.001}
      yaw_deg: {type: number, unit: deg, resolution: 0.001}
    preconditions: [*ready]
    side_effects: Nothing looks for obstacles on the way.
    duration_ms: 3000
    timeout_ms: 600000
    reversible: true
  free_mode:
    description: Let a person move the arm by hand, to teach a slot, or end that.
    parameters:
      enabled: {type: boolean}
    preconditions: [*ready]
    require_operator: true
    reversible: true
