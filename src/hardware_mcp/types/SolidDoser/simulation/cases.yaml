x-dose: &dose {destination: R1, destination_well: b01, substance: isatoic anhydride, mass_mg: 0.15 g}
x-rack: &rack [{barcode: R1, kind: vial_rack, slot: pan}]

cases:
  - name: It reports the mass that really went in
    labware: *rack
    steps:
      - invoke: dose
        args: *dose
        expect: {received: [DOSE B1 150.0], result: {mass_mg: 151.93, lot: SIM-1}}
      - {get: [stock_mg], expect: {readings: {stock_mg: 19848.07}}}

  - name: Another powder, too little of it, or no extraction sends nothing
    labware: *rack
    steps:
      - invoke: dose
        args: {<<: *dose, substance: paracetamol}
        expect: {error: precondition_failed, not_received: [DOSE]}
      - {change: {extraction_on: false}}
      - {invoke: dose, args: *dose, expect: {error: interlock_open, not_received: [DOSE]}}
      - {change: {extraction_on: true, stock_mg: 100.0}}
      - {invoke: dose, args: *dose, expect: {error: precondition_failed, not_received: [DOSE]}}

  - name: A dose that never began can be repeated, and one that stalled leaves the vial uncertain
    labware: *rack
    steps:
      - fault: bridge
      - {invoke: dose, args: *dose, expect: {error: device_fault, result: {device_codes: [no_flow]}}}
      - {fault: bridge, args: {share: 0.4}}
      - {invoke: dose, args: *dose, expect: {error: device_fault, result: {device_codes: [stalled]}}}
      - {invoke: dose, args: *dose, expect: {error: precondition_failed, not_received: [DOSE]}}
