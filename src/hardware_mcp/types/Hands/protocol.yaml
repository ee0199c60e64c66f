driver: manual

manual:
  actions:
    transfer:
      steps:
        - ask: "Carry the labware {source} to {destination}."
