x-inject: &inject {source: P1, source_well: a1}
x-standard: &standard {substance: isatoic anhydride, concentration_mg_per_ml: 5}
x-loaded: &loaded
  - {barcode: W1, kind: waste, slot: waste}
  - {barcode: P1, kind: plate_96, slot: tray, wells: [{well: A1, substance: methanol, volume_ul: 200}]}

cases:
  - name: An injection takes its volume, also when the lamp then fails, and an empty well is refused
    labware: *loaded
    steps:
      - invoke: inject
        args: *inject
        expect: {result: {well: A1, saturated: false}, labware: {P1: {A1: 195}, W1: {A1: 5}}}
      - fault: lamp_failure
      - invoke: inject
        args: *inject
        expect: {error: device_fault, result: {device_codes: [lamp]}, labware: {P1: {A1: 190}}}
      - invoke: inject
        args: {<<: *inject, source_well: B1}
        expect: {error: precondition_failed, not_received: [INJECT]}

  - name: Too strong a standard saturates the detector, and one with no stock fails
    steps:
      - invoke: inject_standard
        args: {<<: *standard, concentration_mg_per_ml: 20 g/L}
        expect: {received: [STANDARD 5.0 20.000 isatoic anhydride], result: {saturated: true}}
      - invoke: inject_standard
        args: {<<: *standard, substance: caffeine}
        expect: {error: device_fault, result: {device_codes: [no_stock]}}

  - name: A leak or an empty bottle sends nothing, and a blocked column ends the run
    steps:
      - {change: {leak: true}}
      - {invoke: inject_standard, args: *standard, expect: {error: interlock_open, not_received: [STANDARD]}}
      - {change: {leak: false, eluent_ml: 5.0}}
      - {invoke: inject_standard, args: *standard, expect: {error: precondition_failed, not_received: [STANDARD]}}
      - {change: {eluent_ml: 500.0, column_bar: 450.0}}
      - {invoke: inject_standard, args: *standard, expect: {status: failed, error: interlock_open, received: [STOP]}}
