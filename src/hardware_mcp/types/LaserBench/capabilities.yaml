properties:
  power_mw:
    access: get_set
    type: number
    unit: mW
    resolution: 0.1
    description: Power of the beam while it is lit.
  emission_on:
    access: get_set
    type: boolean
    description: Whether the laser emits. It is true for the whole of a sequence.
    side_effects: Lights the sample until it is switched off.
    reversible: false
  enclosure_closed:
    access: get
    type: boolean
    description: Whether the enclosure's lid is shut.
  curtain_clear:
    access: get
    type: boolean
    description: Whether nothing reaches through the light curtain.
  sequence_state:
    access: get
    type: string
    enum: [idle, running, done, aborted]
    description: How the last sequence stands.

actions:
  run_sequence:
    description: Run one of the controller's presets at power_mw.
    parameters:
      sequence:
        type: string
        enum: [single_pulse, pulse_train, long_exposure]
        description: One pulse of 10 ms, 100 pulses of 5 ms at 20 Hz, or 30 s of steady light.
    preconditions:
      - {require: power_mw > 0, hint: Set power_mw first.}
      - {require: "!emission_on", hint: Set emission_on to false first.}
    side_effects: Exposes the sample, which can bleach or burn it.
    duration_ms: 5000
    timeout_ms: 40000
    effects: {emission_on: false, sequence_state: done}
