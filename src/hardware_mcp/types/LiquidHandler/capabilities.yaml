x-ready: &ready
  - {require: initialised, hint: Invoke initialise.}
x-labware: &labware {type: string, description: "A slot of the deck, such as deck1, or a barcode."}
x-well: &well {type: string, optional: true, description: Such as A1. Labware with one well needs none.}
x-wells: &wells
  type: string
  optional: true
  max_length: 2000
  description: 'One well, a list such as "A1,B2", or a block such as "A1:H2", which goes column by column.'
x-volume: &volume {type: number, unit: uL, resolution: 0.1}
x-tips: &tips {<<: *labware, optional: true, description: A rack of tips. The default is the first with a tip left.}
x-step: &step {preconditions: *ready, duration_ms: 4000, timeout_ms: 120000}

properties:
  initialised: {access: get, type: boolean, description: Whether the robot has been set up since it was connected.}
  backend: {access: get, type: string, description: The PyLabRobot backend that drives it.}

slots:
  deck1: &deck {accepts: [plate, reservoir, tip_rack, vial_rack, waste]}
  deck2: *deck
  deck3: *deck
  deck4: *deck
  deck5: *deck
  deck6: *deck
  deck7: *deck
  deck8: *deck

actions:
  initialise:
    description: Connect to the robot and set it up.
    side_effects: Most robots home every axis, and some throw off a tip that they carry.
    effects: {initialised: true}
    duration_ms: 10000
    timeout_ms: 300000
    reversible: true
  transfer:
    description: >-
      Move liquid between wells, with a fresh tip each time. Several wells go one to one, one to many or many to one.
    parameters:
      source: *labware
      source_well: *wells
      destination: *labware
      destination_well: *wells
      volume_ul: {<<: *volume, description: For each pair of wells.}
      tips: *tips
    preconditions: *ready
    each_well: [source_well, destination_well]
    inventory:
      - {do: take_tip, at: args.tips}
      - {do: aspirate, at: args.source, well: args.source_well, volume_ul: args.volume_ul}
      - {do: dispense, at: args.destination, well: args.destination_well, volume_ul: args.volume_ul}
      - {do: drop_tip}
    duration_ms: 15000
    timeout_ms: 7200000
  pick_up_tip:
    <<: *step
    description: Take the next tip, or the one in `well`.
    parameters: {tips: *tips, well: {type: string, optional: true}}
    inventory:
      - {do: take_tip, at: args.tips, well: args.well}
  drop_tip:
    <<: *step
    description: Throw the tip away. It must be empty.
    inventory:
      - {do: drop_tip}
  discard_tip:
    <<: *step
    description: Throw the tip away with whatever it holds.
    inventory:
      - {do: drop_tip, empty: false}
  aspirate:
    <<: *step
    description: Draw liquid into the tip.
    parameters: {source: *labware, well: *well, volume_ul: *volume}
    inventory:
      - {do: aspirate, at: args.source, well: args.well, volume_ul: args.volume_ul}
  dispense:
    <<: *step
    description: Give liquid from the tip.
    parameters: {destination: *labware, well: *well, volume_ul: *volume}
    inventory:
      - {do: dispense, at: args.destination, well: args.well, volume_ul: args.volume_ul}
  mix:
    <<: *step
    description: Draw liquid and give it back, several times, with the tip that is on.
    parameters:
      labware: *labware
      well: *well
      volume_ul: *volume
      cycles: {type: integer, default: 3}
    inventory:
      - {do: aspirate, at: args.labware, well: args.well, volume_ul: args.volume_ul}
      - {do: dispense, at: args.labware, well: args.well, volume_ul: args.volume_ul}
    duration_ms: 15000
    timeout_ms: 600000
