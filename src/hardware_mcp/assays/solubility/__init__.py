"""Solubility screens: vials, aliquots, chromatograms and their calibration."""
