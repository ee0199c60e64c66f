driver: line
transport: {kind: tcp, port: 5025}  # or {kind: serial, baud: 9600}
discovery: {send: "ID?", expect: "STIRRER {serial}"}

line:
  terminator: "\r\n"
  timeout_ms: 1000
  error: "ERR {code}"
  halt: {send: STOP, expect: OK}
  get:
    speed_rpm: {send: "SPEED?", expect: "{value:d}"}
    running: {send: "RUNNING?", expect: "{value:d}"}
    lid_closed: {send: "LID?", expect: "{value:d}"}
  set:
    speed_rpm: {send: "SPEED {value:d}", expect: OK}
  actions:
    start: {send: START, expect: OK, until: running}
    finish: {send: STOP, expect: OK, until: "!running"}
