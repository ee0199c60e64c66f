x-deck: &deck
  - {barcode: P1, kind: plate_96, slot: deck1}
  - {barcode: SEALED, kind: plate_96, slot: deck2, seal: standard}
  - {barcode: R1, kind: reservoir, slot: deck3, wells: [{substance: water, volume_ul: 5000}]}
  - {barcode: TIPS, kind: tips_300, slot: deck4}

cases:
  - name: A transfer fills several wells, within what tip and well hold
    labware: *deck
    steps:
      - invoke: transfer
        args: &three {source: R1, destination: P1, destination_well: "A1:C1", volume_ul: 200}
        expect: {error: precondition_failed, not_received: [""]}
      - invoke: initialise
      - invoke: transfer
        args: *three
        expect: {labware: {P1: {A1: 200, B1: 200, C1: 200}, R1: {A1: 4400}, TIPS: {tips_left: 93}}}
      - {invoke: transfer, args: *three, expect: &refused {status: refused, not_received: [""]}}
      - {invoke: transfer, args: {<<: *three, destination_well: D1, volume_ul: 301}, expect: *refused}
      - {invoke: transfer, args: {<<: *three, destination: SEALED}, expect: *refused}

      # A clogged tip moves nothing, and the next one works.
      - fault: clog
      - invoke: transfer
        args: &one {<<: *three, destination_well: d01}
        expect: {error: device_fault, result: {device_codes: [clogged]}, labware: {R1: {A1: 4400}}, state: READY}
      - {invoke: transfer, args: *one, expect: {received: [pick_up deck4 E1], labware: {P1: {D1: 200}}}}

  - name: Three times 1.1 empty a tip that drew 3.3, and a fourth is refused
    labware: *deck
    steps:
      - invoke: initialise
      - invoke: pick_up_tip
      - {invoke: aspirate, args: {source: R1, volume_ul: 3.3}}
      - {invoke: drop_tip, expect: *refused}
      - &tenth {invoke: dispense, args: {destination: deck1, well: A1, volume_ul: 1.1}}
      - *tenth
      - *tenth
      - {<<: *tenth, expect: *refused}
      - invoke: mix
        args: {labware: R1, volume_ul: 100, cycles: 2}
        expect: {simulator: {strokes: 8}, labware: {P1: {A1: 3.3}, R1: {A1: 4996.7}}}
      - invoke: drop_tip
