cases:
  - name: The plate follows its setpoint once the heater is on, under the watchdog
    steps:
      - {set: setpoint_c, value: 37, expect: {received: [OUT_SP_1 37], simulator: {heating: false}}}
      - {set: heater_on, value: true, expect: {received: [START_1], simulator: {heating: true, watchdog_s: 60}}}
      - {until: temperature_c > 33}
      - {get: [heater_on], expect: {readings: {heater_on: true}}}

  - name: The heater's state is not made up
    steps:
      - {change: {heating: true}}
      - {get: [heater_on], expect: {readings: {heater_on: null}}}

  - name: A power cut shows in the setpoint, and the heater no longer counts as on
    steps:
      - {set: setpoint_c, value: 50}
      - {set: heater_on, value: true}
      - {fault: power_cycle}
      - {set: setpoint_c, value: 50}
      - {get: [heater_on], expect: {readings: {heater_on: null}}}

  - name: A setpoint above the safety temperature is not sent
    steps:
      - {change: {safety_temperature_c: 60.0}}
      - {set: setpoint_c, value: 70, expect: {error: precondition_failed, not_received: [OUT_SP]}}

  - name: Stirring needs a speed, and is confirmed by the motor
    steps:
      - {set: mixing_on, value: true, expect: {error: precondition_failed, not_received: [START]}}
      - {set: speed_rpm, value: 300, expect: {received: [OUT_SP_4 300]}}
      - {set: mixing_on, value: true, expect: {readings: {mixing_on: true}}}
      - {set: mixing_on, value: false, expect: {readings: {mixing_on: false}, received: [STOP_4]}}

  - name: A stop ends heating and stirring
    steps:
      - {set: heater_on, value: true}
      - {set: speed_rpm, value: 300}
      - {set: mixing_on, value: true}
      - {operator: stop, expect: {simulator: {heating: false, motor: false}}}
      - {get: [heater_on, measured_speed_rpm], expect: {readings: {heater_on: false, measured_speed_rpm: 0}}}
