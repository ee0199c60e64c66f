driver: line
transport: {kind: tcp, port: 5025}
bindings: [mcp, cli, sdk]
discovery: {send: "*IDN?", expect: "EXAMPLE,DOSER,{serial}"}

line:
  terminator: "\r\n"
  timeout_ms: 1000
  error: "ERR {code}"
  error_codes: {"1": No such command., "3": Still dosing.}
  halt: {send: STOP, expect: OK}
  get:
    temperature_c: {send: "TEMP?", expect: "{value}"}
    setpoint_c: {send: "SP?", expect: "{value}"}
    heater_on: {send: "HEAT?", expect: "{value:d}"}
    lid_closed: {send: "LID?", expect: "{value:d}"}
    primed: {send: "PRIMED?", expect: "{value:d}"}
    dosing: {send: "BUSY?", expect: "{value:d}"}
  set:
    setpoint_c: {send: "SP {value:.1f}", expect: OK}
    heater_on: {send: "HEAT {value:d}", expect: OK}
  actions:
    prime: {send: PRIME, expect: OK, until: primed, lag_ms: 0}
    dispense: {send: "DOSE {volume_ul:.1f}", expect: OK, until: "!dosing", lag_ms: 0}
    purge: {send: PURGE, expect: OK, until: "!primed", lag_ms: 0}
