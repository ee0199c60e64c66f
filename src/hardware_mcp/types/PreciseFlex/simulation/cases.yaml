storage:
  hotel: {slots: 3}
relations:
  frames:
    vision: {frame: base, x_mm: 400, z_mm: 700, roll_deg: 180}
  reaches:
    hotel/1: {pose: {frame: base, x_mm: 500, z_mm: 100}, approach: {frame: tool, x_mm: -100, z_mm: 10}}
    hotel/2: {pose: {frame: vision, x_mm: 100, z_mm: 500}, approach: {frame: tool, x_mm: -100, z_mm: -10}}

x-plate: &plate {barcode: P1, kind: plate_96, slot: hotel/1}
x-transfer: &transfer {invoke: transfer, args: {source: P1, destination: hotel/2}}

cases:
  - name: Connecting homes nothing, and nothing moves before home
    steps:
      - get: [homed, powered]
        expect: {readings: {homed: false, powered: false}}
      - invoke: move_to
        args: {frame: base, x_mm: 400, y_mm: 0, z_mm: 200, yaw_deg: 0}
        expect: {error: precondition_failed, not_received: [moveC]}
      - {invoke: home, expect: {received: ["hp 1 20", home]}}
      - {invoke: home, expect: {not_received: [home]}}

  - name: Limits judge a pose after its transform
    steps:
      - invoke: home
      - invoke: move_to
        args: {frame: vision, x_mm: 10, y_mm: 20, z_mm: 500, yaw_deg: 30}
        expect: {received: ["moveC 1 410.000 -20.000 200.000 -30.000 90 180"], result: {z_mm: 200}}
      - invoke: move_to
        args: {frame: vision, x_mm: 0, y_mm: 0, z_mm: 701, yaw_deg: 0}
        expect: {error: limit_exceeded, not_received: [moveC]}
      - invoke: move_to
        args: {frame: tool, x_mm: 0, y_mm: 0, z_mm: -201, yaw_deg: 0}
        expect: {error: limit_exceeded, not_received: [moveC]}
      - invoke: move_to
        args: {frame: tool, x_mm: 0, y_mm: 0, z_mm: -50, yaw_deg: 30}
        expect: {result: {z_mm: 150, yaw_deg: 0}}

  - name: A transfer goes between taught slots, and no others
    labware: [*plate]
    steps:
      - invoke: home
      - {<<: *transfer, expect: {labware: {P1: {slot: hotel/2}}}}
      - invoke: transfer
        args: {source: P1, destination: hotel/3}
        expect: {status: refused, not_received: [moveC]}
      - {invoke: pick, args: {source: hotel/2}, expect: {readings: {holding: true}}}
      - {invoke: place, args: {destination: hotel/1}, expect: {labware: {P1: {slot: hotel/1}}}}

  - name: Without a confirmed grip nothing is lifted
    labware: [*plate]
    steps:
      - invoke: home
      - fault: miss_grip
      - {<<: *transfer, expect: {error: device_fault, labware: {P1: {slot: hotel/1}}, simulator: {gripper_mm: 130}}}

  - name: A dropped plate is no success
    labware: [*plate]
    steps:
      - invoke: home
      - fault: drop_labware
      - {<<: *transfer, expect: {error: device_fault, accidents: [dropped]}}
