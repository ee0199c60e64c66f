format: 1
description: Spins the labware in its slots.
properties:
  max_imbalance_g: {type: number, unit: g}
actions:
  spin:
    parameters:
      speed_rpm: {type: number, unit: rpm}
      duration_s: {type: number, unit: s}
