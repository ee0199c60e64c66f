driver: visa
discovery: {send: "*IDN?", expect: "Keysight{}34465A,{serial},{}", usb: ["2a8d:0101"]}

visa:
  error_query: "SYSTem:ERRor?"
  halt: {send: ABORt}
  get:
    range_v: {send: "SENSe:VOLTage:DC:RANGe?"}
    autorange: {send: "SENSe:VOLT:RANGe:AUTO?"}
    nplc: {send: "SENSe:VOLT:NPLC?"}
  set:
    range_v: {send: "SENSe:VOLTage:DC:RANGe {value}"}
    autorange: {send: "SENSe:VOLT:RANGe:AUTO {value:d}"}
    nplc: {send: "SENSe:VOLT:NPLC {value}"}
  actions:
    measure_voltage:
      send:
        - 'SENSe:FUNCtion "VOLT"'
        # Left on at the front panel, these would change the result and not show in it.
        - VOLT:DC:NULL:STAT OFF
        - CALC:SCAL:STAT OFF
        - TRIGger:SOURce IMM
        - TRIGger:COUNt 1
        - "SAMPle:COUNt {samples:d}"
        - CALC:AVER:STAT ON
        - INIT
      opc: poll
      fetch: "CALC:AVER:AVER?;SDEV?;MIN?;MAX?"
      expect: "{mean_v:f};{deviation_v:f};{lowest_v:f};{highest_v:f}"
    restore_defaults: {send: "*RST", timeout_ms: 5000}
