driver: python
transport: {kind: serial, baud: 9600}
discovery: {send: "*version", expect: "*{major}.{minor}"}
