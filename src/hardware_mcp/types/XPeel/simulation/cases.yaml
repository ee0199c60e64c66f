cases:
  - name: A peel takes the seal off
    steps:
      - invoke: seal_check
        expect: {result: {sealed: true}}
      - invoke: peel
        expect: {received: ["*xpeel:41"], simulator: {sealed: false, peels: 1, moving: false}}
      - invoke: seal_check
        expect: {result: {sealed: false}}

  - name: A seal that stays on is a failure, and a longer preset takes it off
    steps:
      - change: {needs_adhere_s: 10}
      - invoke: peel
        expect: {error: device_fault, result: {device_codes: ["04"]}, received: ["*xpeel:41"], state: READY}
      - invoke: peel
        args: {seal_type: heat_seal_foil}
        expect: {received: ["*xpeel:44"], simulator: {sealed: false}}

  - name: A preset can be overridden, but only with what the unit has
    steps:
      - invoke: peel
        args: {adhere_s: 3}
        expect: {status: refused, error: invalid_argument, not_received: ["*xpeel"]}
      - invoke: peel
        args: {parameter_set: 7, adhere_s: 5000 ms}
        expect: {received: ["*xpeel:72"]}

  - name: Every slot is decoded, and a warning is no fault
    steps:
      - {fault: fail, args: {codes: [20, 7, 3]}}
      - invoke: peel
        expect: {error: device_fault, result: {device_codes: ["03", "07"]}, alarms: ["20"], state: READY}

  - name: Low tape warns, and the peel succeeds
    steps:
      - change: {supply: 25, takeup: 12}
      - invoke: peel
        expect: {alarms: ["20", "21"], state: READY}
      - change: {supply: 500}
      - get: [supply_peels, takeup_peels]
        expect: {readings: {supply_peels: 500, takeup_peels: 10}, alarms: ["21"]}

  - name: An emergency stop at the unit needs an operator, and its stale code raises no second alarm
    steps:
      - {fault: fail, args: {codes: [51]}}
      - invoke: peel
        expect: {error: device_fault, alarms: ["51"], state: FAILED}
      - invoke: peel
        expect: {status: refused, error: needs_attention, not_received: ["*xpeel"]}
      - operator: reset
      - get: [last_codes]
        expect: {readings: {last_codes: "51"}, alarms: [], state: READY}
      - invoke: peel

  - name: No plate
    steps:
      - change: {plate: false}
      - invoke: peel
        expect: {error: device_fault, result: {device_codes: ["06"]}, simulator: {peels: 0}}
      - invoke: plate_check
        args: {enabled: false}
        expect: {received: ["*platecheck:n"], simulator: {plate_check: false}}

  - name: Stale codes fail no query and no setting
    steps:
      - change: {codes: [4, 1], queries_ack: true}
      - get: [supply_peels, last_codes]
        expect: {readings: {supply_peels: 500, last_codes: "01,04"}}
      - {set: seal_threshold, value: 60, expect: {received: ["*sealhigher:060"]}}

  - name: A threshold that was not saved is a failure
    steps:
      - {fault: fail, args: {codes: [8]}}
      - {set: seal_threshold, value: 300, expect: {error: device_fault, result: {device_codes: ["08"]}}}

  - name: The tape counts are unknown after a restart
    steps:
      - change: {restart_omits_lf: true, ack: "*ack:"}
      - invoke: restart
      - get: [supply_peels, takeup_peels]
        expect: {readings: {supply_peels: null, takeup_peels: null}}
      - invoke: move_out
      - get: [takeup_peels]
        expect: {readings: {takeup_peels: 400}}

  - name: The moves
    steps:
      - {invoke: move_in, expect: {received: ["*movein"]}}
      - {invoke: move_up, expect: {received: ["*moveup"]}}
      - {invoke: move_down, expect: {received: ["*movedown"]}}
      - {invoke: move_out, expect: {received: ["*moveout"]}}
      - {invoke: advance_tape, expect: {received: ["*movespool"]}}
      - {invoke: reset, expect: {received: ["*reset"]}}

  - name: A reset that keeps old codes fails only on those that it could have caused
    steps:
      - change: {reset_keeps_codes: true, reset_says_homing: false, codes: [4]}
      - invoke: reset
      - change: {codes: [1]}
      - {invoke: reset, expect: {error: device_fault}}

  - name: Calibration mends a wrong threshold
    steps:
      - change: {threshold: 900}
      - invoke: calibrate_sensor
        expect: {result: {seal_reading: 720, threshold: 620}, simulator: {threshold: 620}}

  - name: Nothing is sent while the front panel is in use
    steps:
      - change: {held: true}
      - fault: front_panel
      - until: panel_in_use
      - invoke: peel
        expect: {status: refused, error: precondition_failed, not_received: ["*"]}
      - change: {held: false}
      - until: "!panel_in_use"
      - {invoke: move_out, expect: {simulator: {peels: 1}}}

  - name: A peel whose link drops is unknown, and is not repeated
    steps:
      - {fault: disconnect, args: {after: "*xpeel"}}
      - invoke: peel
        expect: {status: unknown, received: ["*xpeel:41"]}
      - invoke: peel
        expect: {status: refused, error: needs_attention, not_received: ["*xpeel"]}

  - name: With an inventory, the preset must be that of the plate's seal
    labware:
      - {barcode: P1, kind: plate_96, slot: nest, seal: heat_seal_foil}
    steps:
      - {invoke: peel, expect: &refused {error: precondition_failed, not_received: ["*xpeel"]}}
      - {invoke: peel, args: {seal_type: heat_seal_foil}, expect: {labware: {P1: {seal: null}}}}
      - {invoke: peel, args: {seal_type: heat_seal_foil}, expect: *refused}
