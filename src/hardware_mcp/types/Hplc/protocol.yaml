driver: python
transport: {kind: tcp, port: 5025}
discovery: {send: "*IDN?", expect: "REFERENCE,HPLC,{serial}"}
