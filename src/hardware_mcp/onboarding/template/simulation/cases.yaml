cases:
  - name: It stirs at the speed that was set
    steps:
      - {set: speed_rpm, value: 300, expect: {received: [SPEED 300]}}
      - {invoke: start, expect: {received: [START], simulator: {running: true}}}
      - {invoke: finish, expect: {readings: {running: false}}}

  - name: It does not start with the lid open
    steps:
      - change: {speed_rpm: 300, lid_closed: false}
      - invoke: start
        expect: {status: refused, error: interlock_open, not_received: [START]}
