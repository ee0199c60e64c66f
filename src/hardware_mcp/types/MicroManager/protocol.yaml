driver: python

python:
  worker: true
  extra: microscope
  timeout_ms: 3000
