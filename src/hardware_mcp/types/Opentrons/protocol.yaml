driver: python
transport: {kind: tcp, port: 31950}

python:
  timeout_ms: 10000
