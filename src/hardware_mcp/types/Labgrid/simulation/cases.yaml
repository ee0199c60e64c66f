cases:
  - name: A bad image is looked into before a good one is flashed
    steps:
      - invoke: flash
        args: {image: HardwareType/Labgrid/simulation/bad.img, method: bootstrap}
        expect: {received: [flash]}
      - invoke: boot
        args: {pattern: "login: ", fail_pattern: panic}
        expect: {error: device_fault}
      - invoke: flash
        args: {image: HardwareType/Labgrid/simulation/good.img, method: bootstrap}
        expect: {error: precondition_failed, not_received: [flash]}
      - invoke: flash_log
      - invoke: console_read
        args: {cursor: -4000}
      - invoke: flash
        args: {image: HardwareType/Labgrid/simulation/good.img, method: bootstrap}
      - invoke: boot
        args: {pattern: "Started firmware \\S+"}
        expect: {result: {matched: Started firmware 2.0}, readings: {power: true}}
      - invoke: set_io
        args: {value: true}
        expect: {simulator: {output: true}}
      - operator: stop
        expect: {simulator: {power: false}}
