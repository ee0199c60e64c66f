format: 1
description: Injects a sample and records its chromatogram.
actions:
  inject:
    parameters:
      source: {type: string}
      source_well: {type: string}
      volume_ul: {type: number, unit: uL}
  inject_standard:
    optional: true
    parameters:
      substance: {type: string}
      concentration_mg_per_ml: {type: number, unit: mg/mL}
      volume_ul: {type: number, unit: uL}
