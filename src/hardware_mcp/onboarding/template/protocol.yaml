driver: line
transport: {kind: tcp, port: 5025}  # or {kind: serial, baud: 9600}
discovery: {send: "ID?", expect: "STIRRER {serial}"}

line:
  terminator: "\r\n"
  timeout_ms: 1000
  error: "ERR {code}"
  halt: {send: STOP, expect: OK, until: "!running"}
  get:
    speed_rpm: {send: "SPEED?", expect: "{value:d}"}
    running: {send: "RUNNING?", expect: "{value:d}"}
    lid_closed: {send: "LID?", expect: "{value:d}"}
  set:
    speed_rpm: {send: "SPEED {value:d}", expect: OK}
  # OK only says that a command arrived. The best `until` reads what the action brings about, and is false before it.
  # One that is true before it, such as "!moving" for a move, counts once it was seen false or `lag_ms` (1500) is over.
  actions:
    start: {send: START, expect: OK, until: running}
    finish: {send: STOP, expect: OK, until: "!running"}
