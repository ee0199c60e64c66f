driver: screen
transport: {window: "SpinMaster 98*"}

x-rows:
  speed: &speed [0, 134, 130, 32]
  time: &time [0, 170, 130, 32]

screen:
  size: [420, 260]
  timeout_ms: 10000
  get:
    spin_state:
      region: [140, 10, 160, 32]
      map: {READY: idle, RUNNING: running, DONE: done, IMBALANCE: imbalance}
    spinning: {region: [140, 46, 160, 32], map: {TURNING: true, STOPPED: false}}
    lid_open: {region: [140, 82, 160, 32], map: {OPEN: true, CLOSED: false}}
    set_speed_rpm: {region: [270, 134, 140, 32], format: "{value:d} rpm", range: [100, 6000]}
    set_duration_s: {region: [270, 170, 140, 32], format: "{value:d} sec", range: [1, 9999]}
    max_imbalance_g: {constant: 5.0}
  actions:
    open_lid:
      steps: [{click: {text: Open lid, within: [8, 214, 96, 36]}, until: lid_open}]
    close_lid:
      steps: [{click: {text: Close lid, within: [110, 214, 96, 36]}, until: "!lid_open"}]
    spin:
      steps:
        - click: {text: Speed, within: *speed, offset: [150, 0]}
          keys: [ctrl+a, {type: "{speed_rpm:d}"}, enter]
          until: set_speed_rpm == args.speed_rpm
        # READY shows that a later DONE is this spin's, and not the last one's.
        - click: {text: Time, within: *time, offset: [150, 0]}
          keys: [ctrl+a, {type: "{duration_s:d}"}, enter]
          until: >-
            set_speed_rpm == args.speed_rpm && set_duration_s == args.duration_s && spin_state == 'idle'
        - click: {text: Start, within: [212, 214, 96, 36]}
          until: spin_state != 'idle'
      until: spin_state == 'done' && !spinning
  halt:
    steps: [{click: {text: Stop, within: [314, 214, 96, 36]}, until: spin_state == 'idle'}]
    until: "!spinning"
    stable_ms: 1000
  alarms:
    - code: imbalance
      when: spin_state == 'imbalance'
      message: The rotor shook, and the spin was broken off. Have a person look at the buckets and balance them.
