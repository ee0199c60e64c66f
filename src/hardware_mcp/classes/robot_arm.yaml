format: 1
description: Moves labware from one slot to another.
actions:
  transfer:
    parameters:
      source: {type: string}
      destination: {type: string}
