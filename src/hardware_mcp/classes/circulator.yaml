format: 1
description: Holds a bath or a jacket at a temperature, and can cool.
properties:
  setpoint_c: {type: number, unit: degC, access: get_set}
  temperature_c: {type: number, unit: degC}
  circulating: {type: boolean, access: get_set, optional: true}
