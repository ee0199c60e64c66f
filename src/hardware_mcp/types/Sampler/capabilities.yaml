x-labware: &labware {type: string, description: "A barcode, or a slot that it reaches."}
x-well: &well {type: string, optional: true, description: Such as A1. A lone vial needs none.}

properties:
  sampling: {access: get, type: boolean, description: Whether the needle is at work.}
  guard_closed: {access: get, type: boolean, description: Whether the guard round the needle's path is shut.}

slots:
  rack: {accepts: [plate, vial_rack, vial], description: For labware that stands in no other instrument.}

consumables:
  filters: {description: Needle filters. Each sample takes a fresh one.}

actions:
  sample:
    description: >-
      Draw clear liquid through a filter and dilute it into another well. Gives `dilution`: the volume that the
      destination then holds, over the volume that was drawn.
    parameters:
      source: *labware
      source_well: *well
      destination: *labware
      destination_well: *well
      volume_ul: {type: number, unit: uL, resolution: 0.1}
      diluent_ul: {type: number, unit: uL, resolution: 0.1, default: 200, description: Of acetonitrile.}
    inventory:
      - {do: need, at: args.source, well: args.source_well}
      - do: transfer
        at: args.source
        well: args.source_well
        to: args.destination
        to_well: args.destination_well
        volume_ul: args.volume_ul
      - {do: add, at: args.destination, well: args.destination_well, substance: acetonitrile, volume_ul: args.diluent_ul}
      - {do: use, consumable: filters}
    retry_on: [clogged]
    side_effects: Pierces the septum of a sealed vial.
    duration_ms: 20000
    timeout_ms: 300000
