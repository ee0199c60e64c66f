driver: python
python: {worker: true, extra: pylabrobot}
