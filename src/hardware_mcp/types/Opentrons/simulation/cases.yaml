x-files:
  - &transfer {protocol: HardwareType/Opentrons/simulation/transfer.py}
  - &no_protocol {protocol: HardwareType/Opentrons/safety.yaml}

cases:
  - name: A protocol is analysed, then run to its end
    steps:
      - {invoke: run_protocol, args: *transfer, expect: {error: precondition_failed, not_received: [POST]}}
      - {invoke: analyze_protocol, args: *transfer, expect: {result: {commands: 8}, not_received: [POST /runs]}}
      - invoke: run_protocol
        args: *transfer
        expect: {result: {commands: 8}, received: [POST /runs/1/actions play], simulator: {status: succeeded}}
      - {get: [run_status, current_command], expect: {readings: {run_status: succeeded, current_command: 8 dropTip}}}

  - name: A file that fails its analysis is never run
    steps:
      - {invoke: analyze_protocol, args: *no_protocol, expect: {error: device_fault}}
      - {invoke: run_protocol, args: *no_protocol, expect: {error: precondition_failed, not_received: [POST]}}

  - name: No run starts with the door open
    steps:
      - {invoke: analyze_protocol, args: *transfer}
      - {change: {door_open: true}}
      - {invoke: run_protocol, args: *transfer, expect: {error: precondition_failed, not_received: [POST]}}

  - name: A run that fails gives the robot's error
    steps:
      - {invoke: analyze_protocol, args: *transfer}
      - {change: {fails_with: The pipette stalled.}}
      - {invoke: run_protocol, args: *transfer, expect: {status: failed, error: device_fault}}
      - {get: [run_errors], expect: {readings: {run_errors: The pipette stalled.}, state: READY}}

  - name: A run outlasts a question that goes unanswered
    steps:
      - {invoke: analyze_protocol, args: *transfer}
      - {fault: drop_reply, args: {to: GET /runs/1}}
      - {invoke: run_protocol, args: *transfer}

  - name: A start whose answer is lost is unknown, is not repeated, and can be stopped
    steps:
      - {invoke: analyze_protocol, args: *transfer}
      - {change: {held: true}}
      - {fault: drop_reply, args: {to: POST /runs/1/actions}}
      - {invoke: run_protocol, args: *transfer, expect: {status: unknown, received: [POST /runs/1/actions play]}}
      - {operator: stop, expect: {simulator: {status: stopped, runs: 1}}}

  - name: A run from elsewhere can be paused and resumed, and keeps another from starting
    steps:
      - {change: {runs: 1, status: running, held: true}}
      - {invoke: analyze_protocol, args: *transfer, expect: {error: precondition_failed, not_received: [POST]}}
      - {invoke: pause, expect: {simulator: {status: paused}}}
      - {invoke: resume, expect: {simulator: {status: running}}}
      - {get: [elapsed_s], expect: {readings: {elapsed_s: null}}}

  - name: A stop switches off a module that a protocol left on
    steps:
      - {change: {block_c: 95.0}}
      - {get: [modules_on], expect: {readings: {modules_on: true}}}
      - {operator: stop, expect: {simulator: {block_c: 0.0}}}
