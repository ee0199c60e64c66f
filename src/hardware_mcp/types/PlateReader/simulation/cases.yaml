cases:
  - name: A reading sees what is in the wells, and a failed one leaves the tray in
    labware:
      - barcode: P1
        kind: plate_6
        slot: tray
        wells:
          - {well: A2, substance: tartrazine, volume_ul: 1680}
          - {well: B1, substance: fluorescein, volume_ul: 1680}
    steps:
      - invoke: read_absorbance
        args: {wavelength_nm: 427}
        expect:
          result: {labware: P1, values: {A1: 0.04, A2: 0.37, A3: 0.04, B1: 0.0492, B2: 0.04, B3: 0.04}}
          simulator: {tray_out: true}
      - invoke: read_fluorescence
        args: {excitation_nm: 490, emission_nm: 515}
        expect: {result: {values: {A1: 0, A2: 0, A3: 0, B1: 2200, B2: 0, B3: 0}}}
      - invoke: read_fluorescence
        args: {excitation_nm: 515, emission_nm: 490}
        expect: {error: precondition_failed, not_received: [""]}
      - fault: lamp_failure
      - invoke: read_absorbance
        args: {wavelength_nm: 600}
        expect: {error: device_fault, readings: {tray_out: false}, state: READY}
      - {invoke: open_tray, expect: {simulator: {tray_out: true, reads: 2}}}
