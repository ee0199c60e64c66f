format: 1
description: Weighs what stands on its pan.
properties:
  weight_g: {type: number, unit: g}
actions:
  tare: {optional: true}
  zero: {optional: true}
  weigh: {optional: true}
