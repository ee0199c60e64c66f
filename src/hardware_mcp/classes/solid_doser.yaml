format: 1
description: Weighs a solid into a vessel.
properties:
  stock_mg: {type: number, unit: mg, optional: true}
actions:
  dose:
    parameters:
      destination: {type: string}
      destination_well: {type: string}
      substance: {type: string}
      mass_mg: {type: number, unit: mg}
