properties:
  temperature_c:
    access: get
    type: number
    unit: degC
    description: Temperature of the bath, which a sample outside it lags behind.
  setpoint_c:
    access: get_set
    type: number
    unit: degC
    resolution: 0.1
    measured_by: temperature_c
    description: Temperature that the bath is brought to while it circulates.
    side_effects: Heats or cools whatever is connected to the loop.
    timeout_ms: 5000
  circulating:
    access: get_set
    type: boolean
    description: Whether the pump and the temperature control run.
    side_effects: Pumps fluid through the external loop.
    timeout_ms: 5000
  status:
    access: get
    type: string
    poll_ms: 2000
    description: The unit's own state or error, such as 03 REMOTE START or -01 LOW LEVEL ALARM.
