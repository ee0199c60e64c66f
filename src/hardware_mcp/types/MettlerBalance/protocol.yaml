driver: line
transport: {kind: serial, baud: 9600}
discovery: {send: I4, expect: 'I4 A "{serial}"'}

line:
  error: [ES, ET, EL, "S S Error {code}", S I, S +, S -, T I, T +, T -, Z I, Z +, Z -, TA I, TAC I]
  error_codes:
    ES: This model does not have the command.
    ET: The command arrived damaged. Check the port's settings.
    EL: The command cannot be carried out now.
    S I: It did not settle, or it is busy. Shield it from draughts and vibration, then try again.
    S +: It is overloaded. Take the load off.
    S -: It is underloaded. Check that the pan is in place.
    T I: It did not settle, or it is busy. Shield it from draughts and vibration, then try again.
    T +: The load is more than it can tare.
    T -: The load is below zero. Empty the pan and invoke zero.
    Z I: It did not settle, or it is busy. Shield it from draughts and vibration, then try again.
    Z +: The load is too large to count as zero. Empty the pan, or invoke tare.
    Z -: The load is too small to count as zero. Check that the pan is in place.
    TA I: It is busy.
    TAC I: It is busy.
  get:
    weight_g: {send: SI, expect: "S {} {value} g"}
    stable: {send: SI, expect: "S {value} {} {}", map: {S: true, D: false}}
    tare_g: {send: TA, expect: "TA A {value} g"}
    weighing_unit: {send: TA, expect: "TA A {} {value}"}
  # These wait until the balance is still, or until it gives up.
  actions:
    weigh: {send: S, expect: "S S {weight_g:f} g", timeout_ms: 60000}
    tare: {send: T, expect: "T S {tare_g:f} g", timeout_ms: 60000}
    zero: {send: Z, expect: Z A, timeout_ms: 60000}
    clear_tare: {send: TAC, expect: TAC A}
