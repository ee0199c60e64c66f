cases:
  - name: A setpoint heats nothing until the heater is switched on
    steps:
      - {set: heater_on, value: true, expect: {error: precondition_failed, not_received: [M104]}}
      - {set: setpoint_c, value: 37, expect: {not_received: [M104], result: {held_until_switched_on: true}}}
      - {set: heater_on, value: true, expect: {received: [M104 S37.0]}}
      - {set: setpoint_c, value: 50, expect: {received: [M104 S50.0]}}
      - {until: temperature_c > 37}
      - {set: heater_on, value: false, expect: {simulator: {target_c: null}}}
      - {get: [setpoint_c], expect: {readings: {setpoint_c: 50}}}

  - name: It shakes with the latch closed, and ends at home with it open
    steps:
      - {set: speed_rpm, value: 800, expect: {not_received: [M3]}}
      - {set: mixing_on, value: true, expect: {received: [M243, M3 S800]}}
      - {set: latch_closed, value: false, expect: {error: precondition_failed, not_received: [M242]}}
      - {set: mixing_on, value: false, expect: {simulator: {homed: true, latch_closed: false, target_rpm: 0}}}

  - name: It does not shake if the latch sticks
    steps:
      - {change: {latch_stuck: true}}
      - {set: speed_rpm, value: 800}
      - set: mixing_on
        value: true
        expect: {error: device_fault, result: {device_codes: [ERR125]}, not_received: [M3]}

  - name: A stop ends heating and shaking, and the plate then needs homing
    steps:
      - {set: setpoint_c, value: 60}
      - {set: heater_on, value: true}
      - {set: speed_rpm, value: 800}
      - {set: mixing_on, value: true}
      - {operator: stop, expect: {simulator: {target_c: null, target_rpm: 0, latch_closed: true}, not_received: [G28]}}
      - {operator: reset}
      - {set: latch_closed, value: false, expect: {error: device_fault, result: {device_codes: [ERR123]}}}
      - {invoke: home}
      - {set: latch_closed, value: false}

  - name: A heater error needs a person, and a stop still ends the shaking
    steps:
      - {set: speed_rpm, value: 800}
      - {set: mixing_on, value: true}
      - {fault: overheat}
      - {get: [temperature_c], expect: {readings: {temperature_c: null}, state: FAILED, alarms: [ERR203]}}
      - {operator: stop, expect: {simulator: {target_rpm: 0}}}
