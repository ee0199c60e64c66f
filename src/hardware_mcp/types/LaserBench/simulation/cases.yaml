cases:
  - name: A preset is one command, and ends with the emission off
    steps:
      - {invoke: run_sequence, args: {sequence: pulse_train}, expect: {error: precondition_failed}}
      - {set: power_mw, value: 0.005 W, expect: {received: [POWER 5.0]}}
      - invoke: run_sequence
        args: {sequence: pulse_train}
        expect: {received: [RUN pulse_train], simulator: {emission_on: false, sequence_state: done}}

  - name: There are only the presets
    steps:
      - {invoke: run_sequence, args: {sequence: 3 pulses}, expect: {error: invalid_argument, not_received: [RUN]}}

  - name: Nothing lights up while the enclosure is open, and switching off still works
    steps:
      - {set: power_mw, value: 5}
      - {change: {enclosure_closed: false}}
      - {set: emission_on, value: true, expect: {error: interlock_open, not_received: [EMIT 1]}}
      - invoke: run_sequence
        args: {sequence: single_pulse}
        expect: {error: interlock_open, not_received: [RUN]}
      - {set: emission_on, value: false}

  - name: The light curtain ends a steady beam, which stays off
    steps:
      - {set: emission_on, value: true}
      - {change: {curtain_clear: false}}
      - {until: "!emission_on"}
      - {change: {curtain_clear: true}}
      - {get: [curtain_clear], expect: {simulator: {emission_on: false}}}

  - name: A stop switches the emission off
    steps:
      - {set: emission_on, value: true}
      - {operator: stop, expect: {simulator: {emission_on: false}}}
