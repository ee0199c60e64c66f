cases:
  - name: A measurement gives the voltage once its samples are taken
    steps:
      - {change: {input_v: 4.2}}
      - {set: nplc, value: 1, expect: {received: ["SENSe:VOLT:NPLC 1.0", "*OPC?"]}}
      - invoke: measure_voltage
        args: {samples: 100}
        expect: {result: {mean_v: 4.2, deviation_v: 0}, received: ["SAMPle:COUNt 100", INIT]}

  - name: An overload is no result, and autorange mends it
    steps:
      - {set: range_v, value: 100 mV, expect: {simulator: {autorange: false}}}
      - {invoke: measure_voltage, expect: {status: failed, error: device_fault}}
      - {operator: reset}
      - {set: autorange, value: true}
      - {invoke: measure_voltage, expect: {result: {mean_v: 1.5}}}

  - name: Nothing is started after a setting that the meter rejects
    steps:
      - {change: {rejects: SAMPle}}
      - {invoke: measure_voltage, expect: {status: failed, error: device_fault, not_received: [INIT]}}

  - name: A null offset and a scaling from the front panel do not reach the result
    steps:
      - {change: {input_v: 4.2, null_v: 1.0, gain: 2.0}}
      - {invoke: measure_voltage, expect: {result: {mean_v: 4.2}}}
