cases:
  - name: A sample is weighed net of its vessel
    steps:
      - {invoke: zero, expect: {received: [Z]}}
      - {change: {load_g: 12.5}}
      - {invoke: tare, expect: {result: {tare_g: 12.5}}}
      - {change: {load_g: 12.5234}}
      - {invoke: weigh, expect: {result: {weight_g: 0.0234}}}
      - {change: {load_g: 0.0}}
      - {get: [weight_g, stable], expect: {readings: {weight_g: -12.5, stable: true}}}
      - {invoke: clear_tare, expect: {readings: {tare_g: 0}}}

  - name: A reading that has not settled is no result
    steps:
      - {change: {draught: true, load_g: 3.0}}
      - {get: [weight_g, stable], expect: {readings: {weight_g: 3, stable: false}}}
      - {invoke: weigh, expect: {error: device_fault, result: {device_codes: [S I]}, state: READY}}
      - {invoke: tare, expect: {error: device_fault, simulator: {tare_g: 0}}}

  - name: An overload is no mass
    steps:
      - {change: {load_g: 300.0}}
      - {get: [weight_g], expect: {readings: {weight_g: null}}}
      - {invoke: weigh, expect: {error: device_fault, result: {device_codes: [S +]}}}

  - name: Milligrams are never taken for grams
    steps:
      - {change: {unit: mg, load_g: 0.02}}
      - {get: [weight_g, weighing_unit], expect: {readings: {weight_g: null, weighing_unit: mg}}}
      - {invoke: weigh, expect: {error: precondition_failed, not_received: [S]}}

  - name: A fault of the weighing cell is reported with its code
    steps:
      - {fault: garble_reply, args: {to: S, text: S S Error 15b}}
      - {invoke: weigh, expect: {error: device_fault, result: {device_codes: [15b]}}}

  - name: It weighs what stands on the pan
    labware: [{barcode: V1, kind: vial, slot: pan, wells: [{well: A1, substance: water, volume_ul: 750}]}]
    steps:
      - {invoke: weigh, expect: {result: {weight_g: 0.75}}}
