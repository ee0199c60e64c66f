driver: line
transport: {kind: serial, baud: 4800, data_bits: 7, parity: even, flow_control: rtscts}
discovery: {send: VERSION, expect: "JULABO {}"}

line:
  terminator: "\r"
  timeout_ms: 1000
  gap_ms: 10
  halt: {send: OUT_MODE_05 0, expect: null, gap_ms: 250, until: "!circulating"}
  get:
    temperature_c: {send: IN_PV_00, expect: "{value}"}
    setpoint_c: {send: IN_SP_00, expect: "{value}"}
    circulating: {send: IN_MODE_05, expect: "{value:d}"}
    status: {send: STATUS, expect: "{value}"}
  set:
    setpoint_c: {send: "OUT_SP_00 {value:.1f}", expect: null, gap_ms: 250}
    circulating: {send: "OUT_MODE_05 {value:d}", expect: null, gap_ms: 250}
  alarms:
    - code: low_level
      when: status.startsWith('-01 ')
      message: The bath fluid is too low, and the unit has switched off. Look for a leak, then refill it.
    - code: alarm
      when: status.contains('ALARM') && !status.startsWith('-01 ')
      message: The unit reports an alarm. Read status for its cause.
    - code: warning
      when: status.contains('WARNING')
      message: The unit reports a warning. Read status for its cause.
      fault: false
    - code: keypad_control
      when: status.contains('MANUAL')
      message: The unit ignores settings until a person switches it to remote control.
      fault: false
