experiment_id: solubility-screen
objective: How does the solubility of isatoic anhydride in methanol and acetone change from 25 to 60 °C?

samples:
  - {solvent: methanol}
  - {solvent: acetone}
replicates: 2
temperatures: {from: 25, to: 60, step: 5}

operation_sequence:
  # Acetone boils at 56 °C, so the check refuses open vials.
  - {step: prepare_vials, solvents: [methanol, acetone], volume_ul: 2 mL, sealed: true}
  - {step: add_compound, compound: isatoic anhydride, mass_mg: 150}
  - {step: heat_equilibrate, duration_s: 20 min}
  - {step: sample, volume_ul: 50}
  - {step: inject}
