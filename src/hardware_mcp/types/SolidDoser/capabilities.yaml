properties:
  substance: {access: get, type: string, description: The powder in the dosing head that is fitted.}
  lot: {access: get, type: string, description: The lot of that powder.}
  stock_mg: {access: get, type: number, unit: mg, description: What is left in the head.}
  dosing: {access: get, type: boolean, description: Whether a dose is under way.}
  extraction_on: {access: get, type: boolean, description: Whether air is drawn from the enclosure.}

slots:
  pan: {accepts: [vial, vial_rack, plate], description: The pan of its balance.}

actions:
  dose:
    description: Weigh powder into one vial or well. Gives the `mass_mg` that really went in, and the `lot`.
    parameters:
      destination: {type: string, description: "pan, or the barcode of what stands on it."}
      destination_well: {type: string, optional: true, description: Such as A1. A lone vial needs none.}
      substance: {type: string, description: It must be the one in the head.}
      mass_mg: {type: number, unit: mg, resolution: 0.1, measured_by: result.mass_mg}
    preconditions:
      - require: args.substance == substance
        hint: Name the powder as the property `substance` does, or have a person fit another head.
      - {require: args.mass_mg <= stock_mg, hint: Have a person refill the head.}
    inventory:
      - do: add
        at: args.destination
        well: args.destination_well
        substance: args.substance
        mass_mg: args.mass_mg
        actual: result.mass_mg
    retry_on: [no_flow]
    side_effects: Powder cannot be taken out again.
    duration_ms: 30000
    timeout_ms: 600000
