format: 1
description: Heats the labware on it, and may stir or shake it.
properties:
  setpoint_c: {type: number, unit: degC, access: get_set}
  temperature_c: {type: number, unit: degC}
  heater_on: {type: boolean, access: get_set}
  speed_rpm: {type: number, unit: rpm, access: get_set, optional: true}
  mixing_on: {type: boolean, access: get_set, optional: true}
