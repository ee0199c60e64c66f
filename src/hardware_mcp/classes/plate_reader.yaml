format: 1
description: Reads the wells of a plate.
actions:
  read_absorbance:
    parameters:
      wavelength_nm: {type: number, unit: nm}
