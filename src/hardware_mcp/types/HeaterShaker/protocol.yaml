driver: python
transport: {kind: serial, baud: 115200}
discovery: {send: M115, expect: "{}:{} SerialNo:{serial} OK"}

python:
  timeout_ms: 5000  # a reading waits while the latch moves or the plate homes
