cases:
  - name: It moves only once it is homed, and reports where it really is
    steps:
      - invoke: move_stage_absolute
        args: {x_um: 100, y_um: 0}
        expect: {error: precondition_failed, not_received: [XY]}
      - {invoke: home}
      - {change: {reports_busy: false, speed_um_per_s: 500.0}}
      - invoke: move_stage_absolute
        args: {x_um: 2 mm, y_um: -300}
        expect: {received: [XY 2000.0 -300.0], simulator: {x_um: 2000.0, y_um: -300.0}}
      - {fault: power_cycle}
      - invoke: move_stage_absolute
        args: {x_um: 0, y_um: 0}
        expect: {status: failed, error: device_fault, readings: {x_um: 2000.0}}
      - {get: [homed], expect: {readings: {homed: false}}}

  - name: It focuses on beads and takes a frame, and finds no focus on a blank field
    steps:
      - {invoke: home}
      - {invoke: switch_objective, args: {objective: 40x}, expect: {simulator: {objective: 40x}}}
      - {set: channel, value: DAPI}
      - {set: exposure_ms, value: 20}
      - {invoke: autofocus}
      - {until: z_um > 11 && z_um < 13}
      - {invoke: acquire_image, expect: {result: {width: 512, channel: DAPI, exposure_ms: 20.0}}}
      - {invoke: move_z, args: {z_um: 5}}
      - {change: {sample: blank}}
      - {invoke: autofocus, expect: {status: failed, simulator: {z_um: 5.0}}}

  - name: The laser fires only in a closed enclosure
    steps:
      - {invoke: home}
      - {change: {enclosure_closed: false}}
      - invoke: run_laser_exposure
        args: {wavelength_nm: 488, power_mw: 5, duration_ms: 100}
        expect: {error: interlock_open, not_received: [POWER, LASER 488 ON]}
      - {change: {enclosure_closed: true}}
      - invoke: run_laser_exposure
        args: {wavelength_nm: 488, power_mw: 5, duration_ms: 100}
        expect: {received: [POWER 488 5.0, LASER 488 ON], simulator: {lasers_on: []}}
