name: demo
simulation: {speed: 100}
storage:
  hotel: {slots: 8, accepts: [plate], description: "A plate hotel, with shelf 1 at the bottom."}
  racks: {slots: 4, accepts: [vial_rack], description: Where racks of vials wait.}
