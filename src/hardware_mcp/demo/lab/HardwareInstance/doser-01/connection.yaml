simulated: true
simulator: {substance: isatoic anhydride, lot: IA-2406}
