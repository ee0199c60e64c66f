format: 1
description: Dispenses a volume of its own liquid.
actions:
  dispense:
    parameters:
      volume_ul: {type: number, unit: uL}
