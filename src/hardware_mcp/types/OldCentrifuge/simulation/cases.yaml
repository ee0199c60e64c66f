x-spin: &spin {speed_rpm: 2000, duration_s: 0.5 min}
x-long: &long {speed_rpm: 2000, duration_s: 3600}

cases:
  - name: It types the values, reads them back, and ends when the rotor stands
    steps:
      - invoke: spin
        args: *spin
        expect: {received: [Speed 2000, Time 30, Start], simulator: {spinning: false, spin_state: done}}
      - {get: [set_speed_rpm, set_duration_s], expect: {readings: {set_speed_rpm: 2000, set_duration_s: 30}}}

  - name: It does not spin with the lid open
    steps:
      - invoke: open_lid
      - {invoke: spin, args: *spin, expect: {error: precondition_failed, not_received: [Speed, Start]}}
      - {invoke: close_lid, expect: {simulator: {lid_open: false}}}

  - name: A dialog halts it before Start, and nobody clicks the dialog away
    steps:
      - {fault: upon, args: {what: Speed 2000, then: dialog}}
      - invoke: spin
        args: *spin
        expect: {status: unknown, not_received: [Time, Start], simulator: {dialog: Service is due}}

  - name: A lost focus halts it before Start
    steps:
      - {fault: upon, args: {what: Speed 2000, then: lose_focus}}
      - {invoke: spin, args: *spin, expect: {status: failed, received: [Stop], not_received: [Time, Start]}}

  - name: A window that is covered in mid-spin is brought forward and stopped
    steps:
      - {fault: upon, args: {what: Start, then: cover}}
      - {invoke: spin, args: *long, expect: {status: failed, simulator: {spinning: false}}}

  - name: A covered window is neither read nor clicked
    steps:
      - change: {covered: true}
      - {get: [spinning], expect: {error: device_offline}}
      - {invoke: open_lid, expect: {status: refused, alarms: [obstructed], not_received: [Open lid]}}

  - name: A lone plate is not spun
    labware:
      - {barcode: P1, kind: plate_96, slot: bucket1}
    steps:
      - {invoke: spin, args: *spin, expect: {error: precondition_failed, not_received: [Speed, Start]}}

  - name: A load that nobody booked breaks the spin off, until an operator resets it
    steps:
      - change: {unbooked_g: 50.0}
      - invoke: spin
        args: *spin
        expect: {status: failed, state: FAILED, alarms: [imbalance], simulator: {spinning: false}}
      - {invoke: open_lid, expect: {error: needs_attention}}
      - {operator: reset}
      - invoke: open_lid
