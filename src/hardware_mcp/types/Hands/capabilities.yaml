actions:
  transfer:
    description: Have a person carry labware from one slot to another.
    parameters:
      source: {type: string, description: "A slot in relations.yaml, or the barcode of what is in it."}
      destination: {type: string, description: "A slot in relations.yaml, such as hotel/1."}
    inventory:
      - {do: move, at: args.source, to: args.destination}
    duration_ms: 120000
    timeout_ms: 14400000
    reversible: true
