format: 1
description: A light source with a known power.
properties:
  power_mw: {type: number, unit: mW}
actions:
  run_sequence:
    optional: true
    parameters:
      sequence: {type: string}
