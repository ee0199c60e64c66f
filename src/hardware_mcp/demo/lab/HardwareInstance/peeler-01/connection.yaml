simulated: true
