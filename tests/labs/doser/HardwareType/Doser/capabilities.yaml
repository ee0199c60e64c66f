properties:
  temperature_c: {access: get, type: number, unit: degC, description: At the syringe.}
  setpoint_c: {access: get_set, type: number, unit: degC, resolution: 0.1, description: The heater's target.}
  heater_on: {access: get_set, type: boolean, description: The heater is switched on.}
  lid_closed: {access: get, type: boolean, description: The lid is shut.}
  primed: {access: get, type: boolean, description: The line is full.}
  dosing: {access: get, type: boolean, description: The plunger is moving.}

actions:
  prime:
    description: Fill the line.
    effects: {primed: true}
    proof: primed
    duration_ms: 100
    reversible: true
  dispense:
    description: Deliver liquid, one millilitre a second.
    parameters:
      volume_ul: {type: number, unit: uL, resolution: 0.1, description: How much.}
    preconditions:
      - {require: primed, hint: Invoke prime first.}
    side_effects: Liquid leaves the needle.
    duration_ms: 500
    timeout_ms: 10000
    reversible: false
  purge:
    description: Send the syringe's contents to waste.
    effects: {primed: false}
    side_effects: Wastes the reagent.
    duration_ms: 100
    reversible: false
    require_operator: true
