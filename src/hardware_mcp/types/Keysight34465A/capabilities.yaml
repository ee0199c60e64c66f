properties:
  range_v:
    access: get_set
    type: number
    unit: V
    description: Full scale for DC volts. Setting it switches autorange off.
  autorange:
    access: get_set
    type: boolean
    description: Whether the meter chooses the range for each sample.
  nplc:
    access: get_set
    type: number
    description: How long one sample is integrated, in cycles of the mains.

actions:
  measure_voltage:
    description: Measure DC volts. Gives mean_v, deviation_v, lowest_v and highest_v.
    parameters:
      samples: {type: integer, default: 1, description: How many readings to take.}
    side_effects: >-
      Selects DC volts and immediate triggering, switches null and scaling off, and replaces the readings in the
      meter's memory.
    duration_ms: 400
    timeout_ms: 600000
  restore_defaults:
    description: Return the measurement settings to the factory's.
    side_effects: Discards settings made at the front panel, and the readings in the meter's memory.
    effects: {autorange: true, nplc: 10}
