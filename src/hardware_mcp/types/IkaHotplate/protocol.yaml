driver: python
transport: {kind: serial, baud: 9600, data_bits: 7, parity: even}
discovery: {send: IN_NAME, expect: "{}"}

python:
  timeout_ms: 2000
