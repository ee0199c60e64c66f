driver: line
transport: {kind: tcp, port: 5025}
discovery: {send: "*IDN?", expect: "REFERENCE,LASERBENCH,{serial}"}

line:
  timeout_ms: 1000
  error: "ERR {code}"
  error_codes:
    "1": The command is not known.
    "2": A sequence is running.
    "3": The controller's own interlock is open.
  halt: {send: EMIT 0, expect: OK, until: "!emission_on"}
  feed: {send: WATCHDOG 10, expect: FED}
  get:
    power_mw: {send: "POWER?", expect: "POWER {value}"}
    emission_on: {send: "EMIT?", expect: "EMIT {value:d}"}
    enclosure_closed: {send: "GUARDS?", expect: "GUARDS {value:d} {}"}
    curtain_clear: {send: "GUARDS?", expect: "GUARDS {} {value:d}"}
    sequence_state: {send: "SEQUENCE?", expect: "SEQUENCE {value}"}
  set:
    power_mw: {send: "POWER {value:.1f}", expect: OK}
    emission_on: {send: "EMIT {value:d}", expect: OK}
  actions:
    run_sequence: {send: "RUN {sequence}", expect: OK, until: sequence_state == 'done'}
