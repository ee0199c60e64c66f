x-free: &free
  require: run_status in ['none', 'idle', 'succeeded', 'failed', 'stopped']
  hint: The robot is in a run, perhaps one from the Opentrons App. Wait for its end.

properties:
  run_status:
    access: get
    type: string
    initial: none
    description: >-
      Of the robot's current run, whoever started it: none, idle, running, paused, blocked-by-open-door,
      awaiting-recovery, stop-requested, finishing, stopped, failed or succeeded. It is maintenance while a
      calibration or another maintenance run is open.
  current_command:
    access: get
    type: string
    description: The number and kind of the command that is running, or that ran last.
  elapsed_s:
    access: get
    type: number
    unit: s
    description: How long the run has taken, pauses included, on the daemon's clock. No reading for a run started elsewhere.
  run_errors:
    access: get
    type: string
    description: What ended the run, or what it awaits recovery from. Empty if nothing did.
  door_blocks:
    access: get
    type: boolean
    description: Whether the door is open and the robot is set not to run like that.
  modules_on:
    access: get_set
    type: boolean
    timeout_ms: 60000
    description: Whether any module heats, cools or shakes. It can only be set to false.
    side_effects: Switches every module off, also one that keeps samples cold.
    preconditions: [*free]
  analyzed_protocol:
    access: get
    type: string
    description: The id of the last file that passed analyze_protocol since the daemon connected.

actions:
  analyze_protocol:
    description: Upload a protocol and have the robot simulate it. Gives what it needs on the deck.
    category: shell
    parameters:
      protocol: {type: file, description: A Python or JSON protocol of up to 16 MiB.}
    preconditions: [*free]
    side_effects: Runs the file's code on the robot's computer, and keeps the file there. Nothing moves.
    reversible: true
    duration_ms: 30000
    timeout_ms: 1800000
    effects: {analyzed_protocol: args.protocol}
  run_protocol:
    description: Run the protocol that was analysed, to its end.
    category: shell
    require_operator: true
    parameters:
      protocol: {type: file, description: The file that passed analyze_protocol.}
    preconditions:
      - {require: args.protocol == analyzed_protocol, hint: Invoke analyze_protocol with this very file first.}
      - *free
      - {require: "!door_blocks", hint: Have a person close the door.}
    side_effects: Moves the robot, uses tips and liquids, and heats or shakes, as the file says.
    timeout_ms: 86400000
  pause:
    description: Hold the run once its current command has ended.
    concurrent: true
    reversible: true
    timeout_ms: 30000
    preconditions:
      - {require: run_status == 'running', hint: Only a running protocol can be paused.}
  resume:
    description: Go on with a paused run.
    concurrent: true
    timeout_ms: 30000
    preconditions:
      - {require: run_status == 'paused', hint: Only a paused run can be resumed. An open door or an error needs a person.}
    side_effects: The robot moves again.
