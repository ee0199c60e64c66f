x-ready: &ready {require: initialised, hint: Invoke initialise.}
x-has-class: &has-class
  require: liquid_classes.contains(args.liquid_class)
  hint: This robot has no settings for that liquid. Use one that has, or name water and check the volumes.
x-labware: &labware {type: string, description: "A slot of the deck, such as deck1, or a barcode."}
x-well: &well {type: string, optional: true, description: The first channel's. Labware with one well needs none.}
x-wells: &wells
  type: string
  optional: true
  max_length: 2000
  description: 'One well, a list such as "A1,B2", or a block such as "A1:H2", which goes column by column.'
x-volume: &volume {type: number, unit: uL, resolution: 0.1}
x-tips: &tips {<<: *labware, optional: true, description: A rack of tips. The default is one that suits.}
x-pipette: &pipette {type: integer, optional: true, description: "Its place among the unit's pipettes, from 1."}
x-liquid: &liquid
  type: string
  default: water
  enum: [water, dmso, ethanol, glycerol, serum, plasma, blood, viscous, volatile]
x-step: &step {preconditions: [*ready], duration_ms: 4000, timeout_ms: 120000}

properties:
  initialised: {access: get, type: boolean, description: Whether the robot has been set up since it was connected.}
  backend: {access: get, type: string, description: The PyLabRobot backend that drives it.}
  pipettes: {access: get, type: string, description: What it found when it was set up.}
  liquid_classes: {access: get, type: string, description: Those that it can apply.}
  can_multi_dispense: {access: get, type: boolean}

slots:
  deck1: &deck {accepts: [plate, reservoir, tip_rack, vial_rack, tube_rack, waste]}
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
      Move liquid between wells: one to one, one to many or many to one. The pipette, the tips and the number of channels
      are chosen to suit the volume and the wells.
    parameters:
      source: *labware
      source_well: *wells
      destination: *labware
      destination_well: *wells
      volume_ul: {<<: *volume, description: For each pair of wells.}
      tips: *tips
      pipette: *pipette
      liquid_class: *liquid
      new_tip: {type: string, optional: true, enum: [always, per_source, once], description: The default is always.}
      keep_tip: {type: boolean, optional: true, description: Leave the last tips on for the next transfer.}
      multi_dispense: {type: boolean, default: false, description: Fill several wells from one draw.}
      mix_before_ul: &mixed {<<: *volume, optional: true, limited_as: mix.volume_ul}
      mix_before_cycles: &cycles {type: integer, optional: true, limited_as: mix.cycles, description: The default is 3.}
      mix_after_ul: *mixed
      mix_after_cycles: *cycles
    preconditions:
      - *ready
      - *has-class
      - {require: "can_multi_dispense || !args.multi_dispense", hint: Leave out multi_dispense on this robot.}
    inventory:
      - do: pipette
        at: args.source
        well: args.source_well
        to: args.destination
        to_well: args.destination_well
        volume_ul: args.volume_ul
    duration_ms: 15000
    timeout_ms: 21600000
  remove:
    description: Draw liquid out of wells, and throw it away with the tips.
    parameters:
      source: *labware
      source_well: *wells
      volume_ul: {<<: *volume, limited_as: transfer.volume_ul}
      tips: *tips
      pipette: *pipette
      liquid_class: *liquid
    preconditions: [*ready, *has-class]
    inventory:
      - {do: pipette, at: args.source, well: args.source_well, volume_ul: args.volume_ul}
    duration_ms: 15000
    timeout_ms: 7200000
  pick_up_tip:
    <<: *step
    description: Take the next tips, or those from `well` down. The steps that follow use all of them.
    parameters:
      tips: *tips
      well: {type: string, optional: true}
      pipette: *pipette
      channels: {type: integer, optional: true, description: How many tips. The default is as few as can be.}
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
    parameters: {source: *labware, well: *well, volume_ul: *volume, liquid_class: *liquid}
    preconditions: [*ready, *has-class]
    inventory:
      - {do: aspirate, at: args.source, well: args.well, volume_ul: args.volume_ul}
  dispense:
    <<: *step
    description: Give liquid from the tip.
    parameters: {destination: *labware, well: *well, volume_ul: *volume, liquid_class: *liquid}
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
      liquid_class: *liquid
    preconditions: [*ready, *has-class]
    inventory:
      - {do: mix, at: args.labware, well: args.well, volume_ul: args.volume_ul, count: args.cycles}
    duration_ms: 15000
    timeout_ms: 600000
