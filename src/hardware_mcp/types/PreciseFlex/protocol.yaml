driver: python
transport: {kind: tcp, port: 10100}
discovery: {send: version, expect: "0 TCP Command Server {version}"}
