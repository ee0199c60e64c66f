slots:
  stage: {accepts: [plate, slide], description: The holder on the XY stage.}

properties:
  x_um: {access: get, type: number, unit: um, description: The measured position of the stage.}
  y_um: {access: get, type: number, unit: um}
  z_um: {access: get, type: number, unit: um, description: The measured position of the focus drive.}
  homed:
    access: get
    type: boolean
    description: False after every restart or reconnection, and after an error of the stage.
  settled:
    access: get
    type: boolean
    initial: true
    description: False during a move, and after one that did not finish until that axis has moved again.
  objective: {access: get, type: string, initial: 10x}
  focus_score:
    access: get
    type: number
    description: >-
      Sharpness; 0 is a blank field. Compare only within one field, objective and channel.
      If there is no reading, acquire an image first.
  enclosure_closed: {access: get, type: boolean}
  laser_on: {access: get, type: boolean}
  light_on:
    access: get_set
    type: boolean
    description: Whether any shutter is open, a laser's or a lamp's. It can only be set to false.
  exposure_ms:
    access: get_set
    type: number
    unit: ms
    resolution: 0.01
    tolerance: 0.1
    initial: 10
  channel:
    access: get_set
    type: string
    max_length: 64
    initial: FITC
    description: A preset of the configuration's channel group.

actions:
  home:
    description: Find the stage's reference position.
    side_effects: The stage may run to the end of its travel.
    duration_ms: 3000
    timeout_ms: 120000
    effects: {homed: true}

  move_stage_absolute:
    description: Move the stage. It ends once the measured position has settled at the target.
    parameters:
      x_um: {type: number, unit: um, resolution: 0.01, measured_by: x_um}
      y_um: {type: number, unit: um, resolution: 0.01, measured_by: y_um}
    preconditions:
      - {require: homed, hint: Invoke home first.}
    duration_ms: 1000
    timeout_ms: 60000
    reversible: true
    effects: {x_um: args.x_um, y_um: args.y_um}

  move_z:
    description: Move the focus drive to an absolute position. It ends once that has settled.
    parameters:
      z_um: {type: number, unit: um, resolution: 0.01, measured_by: z_um}
    preconditions:
      - {require: homed, hint: Invoke home first.}
    duration_ms: 300
    timeout_ms: 30000
    reversible: true
    effects: {z_um: args.z_um}

  switch_objective:
    description: Turn the turret. Focus again afterwards.
    parameters:
      objective: {type: string, max_length: 64, description: "Such as 20x."}
    duration_ms: 1000
    timeout_ms: 30000
    reversible: true
    effects: {objective: args.objective}

  autofocus:
    description: >-
      Search for the sharpest plane, within the limits of move_z, and stay there. Gives z_um, focus_score and
      a confidence from 0 to 1. On a blank field it fails, and goes back to where it began.
    parameters:
      range_um:
        type: number
        unit: um
        optional: true
        description: How far to search on each side. The default is the unit's.
    preconditions:
      - {require: homed, hint: Invoke home first.}
    side_effects: Lights the sample for about 30 frames.
    duration_ms: 6000
    timeout_ms: 1800000

  acquire_image:
    description: Take one frame and keep it as OME-TIFF. The tool view shows the frame_id that it gives.
    preconditions:
      - {require: settled, hint: A move did not finish. Repeat it first.}
    side_effects: Lights the sample for one exposure.
    duration_ms: 200
    timeout_ms: 300000

  run_laser_exposure:
    description: Light the present field with one laser line.
    parameters:
      wavelength_nm: {type: integer, unit: nm}
      power_mw: {type: number, unit: mW, resolution: 0.01}
      duration_ms: {type: number, unit: ms, resolution: 1}
    preconditions:
      - {require: homed, hint: Invoke home first.}
      - {require: settled, hint: A move did not finish. Repeat it first.}
    side_effects: Bleaches the sample, and may damage it.
    require_operator: true
    reversible: false
    duration_ms: 1000
    timeout_ms: 75000
