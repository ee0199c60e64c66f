x-sample: &sample {source: R1, source_well: A1, destination: R1, destination_well: b1, volume_ul: 50}
x-rack: &rack
  - {barcode: R1, kind: vial_rack_sealed, slot: rack, wells: [{well: A1, substance: methanol, volume_ul: 2000}]}

cases:
  - name: A sample is diluted, and says by how much
    labware: *rack
    steps:
      - {invoke: sample, args: *sample, expect: {result: {dilution: 5}, labware: {R1: {A1: 1950, B1: 250}}}}
      - invoke: sample
        args: {<<: *sample, destination_well: C1, diluent_ul: 0}
        expect: {result: {dilution: 1}, labware: {R1: {C1: 50}}}
      - invoke: sample
        args: {<<: *sample, destination_well: C1}
        expect: {result: {dilution: 6}, labware: {R1: {C1: 300}}}

  - name: A clog moves nothing, so the same request can follow
    labware: *rack
    steps:
      - fault: clog
      - invoke: sample
        args: *sample
        expect: {error: device_fault, result: {device_codes: [clogged]}, labware: {R1: {A1: 2000}}}
      - {invoke: sample, args: *sample, expect: {labware: {R1: {A1: 1950, B1: 250}}}}

  - name: An empty vial or an open guard sends nothing
    labware: *rack
    steps:
      - invoke: sample
        args: {<<: *sample, source_well: A2}
        expect: {error: precondition_failed, not_received: [SAMPLE]}
      - {change: {guard_closed: false}}
      - {invoke: sample, args: *sample, expect: {error: interlock_open, not_received: [SAMPLE]}}
