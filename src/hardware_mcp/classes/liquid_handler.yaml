format: 1
description: Pipettes from one well to another.
actions:
  transfer:
    parameters:
      source: {type: string}
      destination: {type: string}
      source_well: {type: string}
      destination_well: {type: string}
      volume_ul: {type: number, unit: uL}
  aspirate:
    optional: true
    parameters:
      volume_ul: {type: number, unit: uL}
  dispense:
    optional: true
    parameters:
      volume_ul: {type: number, unit: uL}
  mix:
    optional: true
    parameters:
      volume_ul: {type: number, unit: uL}
