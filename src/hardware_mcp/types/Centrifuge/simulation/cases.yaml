x-spin: &spin {speed_rpm: 2000, duration_s: 0.5 min}

cases:
  - name: A balanced rotor spins, and stands when the action ends
    labware:
      - {barcode: P1, kind: plate_96, slot: bucket1, wells: [{well: A1, volume_ul: 200}]}
      - {barcode: P2, kind: plate_96, slot: bucket2}
    steps:
      - {invoke: spin, args: *spin, expect: {received: [SPIN 2000 30], simulator: {spinning: false}}}

  - name: It does not spin with the lid open
    steps:
      - invoke: open_lid
      - {invoke: spin, args: *spin, expect: {error: precondition_failed, not_received: [SPIN]}}

  - name: A lone plate is not spun
    labware:
      - {barcode: P1, kind: plate_96, slot: bucket1}
    steps:
      - {invoke: spin, args: *spin, expect: {error: precondition_failed, not_received: [SPIN]}}

  - name: A load that nobody booked breaks the spin off, until an operator resets it
    steps:
      - change: {unbooked_g: 50.0}
      - invoke: spin
        args: *spin
        expect: {status: failed, error: device_fault, state: FAILED, alarms: [imbalance], simulator: {spinning: false}}
      - {invoke: open_lid, expect: {error: needs_attention}}
      - {operator: reset}
      - invoke: open_lid
