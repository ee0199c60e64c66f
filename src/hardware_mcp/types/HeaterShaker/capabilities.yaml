properties:
  temperature_c:
    access: get
    type: number
    unit: degC
    poll_ms: 5000
    description: Temperature of the heater, which the sample lags behind.
  setpoint_c:
    access: get_set
    type: number
    unit: degC
    resolution: 0.1
    remembered: true
    measured_by: temperature_c
    description: Temperature to hold while heater_on is true. Until then the daemon holds it.
    side_effects: Heats whatever stands on it, if the heater is on.
  heater_on:
    access: get_set
    type: boolean
    description: Whether the unit has a target temperature. Set setpoint_c first.
    side_effects: Heats to setpoint_c.
  speed_rpm:
    access: get_set
    type: integer
    unit: rpm
    remembered: true
    timeout_ms: 60000
    description: Speed to shake at while mixing_on is true. Until then the daemon holds it.
  measured_speed_rpm:
    access: get
    type: number
    unit: rpm
    description: Speed of the plate.
  mixing_on:
    access: get_set
    type: boolean
    duration_ms: 5000
    timeout_ms: 90000
    description: Whether it shakes. Set speed_rpm first.
    side_effects: On closes the latch and shakes, which can splash. Off homes the plate and opens the latch.
  latch_closed:
    access: get_set
    type: boolean
    duration_ms: 2000
    timeout_ms: 45000
    description: Whether the latch holds the labware. It has no reading between its two ends.
    side_effects: Moves the latch, which can pinch.
    preconditions:
      - {require: "!mixing_on", hint: Set mixing_on to false first.}
  reachable:
    access: get
    type: boolean
    initial: true
    description: Whether the latch is fully open, so that labware can be put on or taken off.

actions:
  home:
    description: Bring the plate to the one position in which the latch opens and a pipette finds its wells.
    side_effects: Shakes slowly for a moment.
    duration_ms: 5000
    timeout_ms: 45000
    preconditions:
      - {require: latch_closed, hint: Set latch_closed to true first.}
    effects: {mixing_on: false}

slots:
  nest:
    accepts: [plate, reservoir, vial_rack, vial, slide]
    reachable_if: reachable
    description: The thermal adapter, between the two sides of the latch.
