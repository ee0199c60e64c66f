properties:
  temperature_c:
    access: get
    type: number
    unit: degC
    poll_ms: 5000
    description: The temperature that the unit regulates. It is the probe's if the unit has one, else the plate's.
  plate_temperature_c:
    access: get
    type: number
    unit: degC
    description: Temperature of the plate itself.
  safety_temperature_c:
    access: get
    type: number
    unit: degC
    description: Where the unit's own safety circuit cuts the heater off. It is set by hand.
  setpoint_c:
    access: get_set
    type: number
    unit: degC
    resolution: 1
    measured_by: temperature_c
    description: Temperature to hold while heater_on is true.
    side_effects: Heats whatever stands on the plate, if the heater is on.
    preconditions:
      - require: args.value <= safety_temperature_c
        hint: The unit would heat to another temperature. Choose a lower one, or have a person raise the safety temperature.
  heater_on:
    access: get_set
    type: boolean
    remembered: true
    description: Whether the heater was last switched on or off. The unit cannot be asked.
    side_effects: Heats the plate to setpoint_c.
  speed_rpm:
    access: get_set
    type: integer
    unit: rpm
    description: Speed to stir at while mixing_on is true.
  measured_speed_rpm:
    access: get
    type: number
    unit: rpm
    description: Speed of the motor, which the stir bar may have lost.
  mixing_on:
    access: get_set
    type: boolean
    settle_ms: 500
    timeout_ms: 30000
    description: Whether the motor turns.
    side_effects: Stirs, and can splash from an open vessel.
    preconditions:
      - {require: "!args.value || speed_rpm > 0", hint: Set speed_rpm first.}

slots:
  top:
    accepts: [vial, vial_rack, reservoir, slide, plate]
    description: The plate, or the block that stands on it.
