hard_limits:
  power_mw: {min: 0, max: 100}

interlocks:
  - name: enclosure
    while: emission_on
    guards: [run_sequence]
    require: enclosure_closed
    period_ms: 100
    hint: Have a person close the enclosure.
  - name: light_curtain
    while: emission_on
    guards: [run_sequence]
    require: curtain_clear
    period_ms: 100
    hint: Something reaches through the light curtain. Have a person clear it.

e_stop:
  safe_state: {emission_on: false}
  note: Ends any sequence and switches the emission off. It does not replace the laser's key or its wired interlock.

lease_end:
  set: {emission_on: false}

watchdog:
  period_ms: 2000
