driver: line
transport: {kind: tcp, port: 5025}
discovery: {send: "*IDN?", expect: "REFERENCE,CENTRIFUGE,{serial}"}

line:
  error: "ERR {code}"
  error_codes:
    "1": The command is not known.
    "2": The rotor turns.
    "3": The lid is open.
  halt: {send: STOP, expect: OK, until: "!spinning"}
  get:
    spinning: {send: "TURNING?", expect: "TURNING {value:d}"}
    lid_open: {send: "LID?", expect: "LID {value:d}"}
    spin_state: {send: "RUN?", expect: "RUN {value}"}
    max_imbalance_g: {send: "IMBALANCE?", expect: "IMBALANCE {value}"}
  actions:
    open_lid: {send: LID 1, expect: OK, until: lid_open}
    close_lid: {send: LID 0, expect: OK, until: "!lid_open"}
    spin: {send: "SPIN {speed_rpm:d} {duration_s:d}", expect: OK, until: spin_state == 'done'}
  alarms:
    - code: imbalance
      when: spin_state == 'imbalance'
      message: The rotor shook, and the spin was broken off. Have a person look at the buckets and balance them.
