format: 1
description: Draws a sample from one vessel into another.
actions:
  sample:
    parameters:
      source: {type: string}
      destination: {type: string}
      source_well: {type: string}
      destination_well: {type: string}
      volume_ul: {type: number, unit: uL}
