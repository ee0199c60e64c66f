cases:
  - name: The bath follows its setpoint once it circulates
    steps:
      - {set: setpoint_c, value: 25, expect: {received: [OUT_SP_00 25.0], simulator: {temperature_c: 22.0}}}
      - {set: circulating, value: true, expect: {received: [OUT_MODE_05 1]}}
      - {until: temperature_c > 24.9}

  - name: A setpoint beyond the model's range is dropped in silence
    steps:
      - {change: {highest_c: 60.0}}
      - set: setpoint_c
        value: 70
        expect: {status: failed, error: not_confirmed, received: [OUT_SP_00 70.0], simulator: {setpoint_c: 22.0}}

  - name: Under keypad control nothing is set
    steps:
      - {change: {remote: false}}
      - {get: [status], expect: {readings: {status: 00 MANUAL STOP}, alarms: [keypad_control]}}
      - {set: circulating, value: true, expect: {status: failed, error: not_confirmed}}

  - name: A low level needs a person
    steps:
      - {change: {alarm: -01 LOW LEVEL ALARM}}
      - {get: [status], expect: {state: FAILED, alarms: [low_level]}}
      - {set: circulating, value: true, expect: {error: needs_attention, not_received: [OUT_MODE_05 1]}}

  - name: A stop ends the circulation
    steps:
      - {set: circulating, value: true}
      - {operator: stop, expect: {simulator: {circulating: false}}}
      - {get: [circulating], expect: {state: STOPPED, readings: {circulating: false}}}
