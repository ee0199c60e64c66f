storage: {hotel: {slots: 2}}
relations:
  reaches: {hotel/1: &anywhere {pose: {frame: base}}, hotel/2: *anywhere}

cases:
  - name: The labware ends where it was asked for
    labware: [{barcode: P1, kind: plate_96, slot: hotel/1}]
    steps:
      - invoke: transfer
        args: {source: P1, destination: hotel/2}
        expect: {result: {done_by: [simulator]}, labware: {P1: {slot: hotel/2}}}

  - name: Nobody is sent to a slot that is taken
    labware: [{barcode: P1, kind: plate_96, slot: hotel/1}, {barcode: P2, kind: plate_96, slot: hotel/2}]
    steps:
      - invoke: transfer
        args: {source: P1, destination: hotel/2}
        expect: {error: precondition_failed, not_received: [by hand]}
