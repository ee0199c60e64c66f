"""How much of a solid dissolves in the simulated world. It is what experiments are to find out, so only
simulators may import it.

The curves are fitted to rows of CombiSolu-Exp (Vermeire, Chung and Green, JACS 144, 10785 (2022); CC BY 4.0),
which compiles the papers named below. Outside the range that was measured they are extrapolations.
"""

from collections.abc import Mapping

_G_PER_MOL = {"isatoic anhydride": 163.13, "paracetamol": 151.16, "pyrazinamide": 123.11}
# log10(S / (mol/L)) = a + b u + c u^2, where u = 1000 K / T - 1000 / 298.15.
_CURVES = {
    # doi:10.1021/acs.jced.9b01164, 15 to 55 degC
    ("isatoic anhydride", "acetone"): (-0.87477, -0.77749, 0.23047),
    ("isatoic anhydride", "methanol"): (-1.29365, -1.28395, 0.67007),
    # doi:10.1021/je990124v, -5 to 30 degC
    ("paracetamol", "acetone"): (-0.28561, -0.87465, 0.35316),
    ("paracetamol", "methanol"): (0.24081, -0.82088, 0.28850),
    # doi:10.1021/acs.jced.0c00286, 5 to 45 degC
    ("pyrazinamide", "acetone"): (-1.13941, -1.25973, -0.10295),
    ("pyrazinamide", "methanol"): (-0.93130, -1.26982, -0.83660),
}


def solubility_mg_per_ml(solid: str, solvent: str, temperature_c: float) -> float:
    """Infinite for a pair that has no curve."""
    if (curve := _CURVES.get((solid.casefold(), solvent.casefold()))) is None:
        return float("inf")
    u = 1000 / (temperature_c + 273.15) - 1000 / 298.15
    return _G_PER_MOL[solid.casefold()] * 10 ** (curve[0] + curve[1] * u + curve[2] * u * u)


def dissolvable_mg(solid: str, liquids_ul: Mapping[str, float], temperature_c: float) -> float:
    """Each liquid of a mixture dissolves as much as it would alone."""
    return sum(
        volume_ul / 1000 * solubility_mg_per_ml(solid, liquid, temperature_c)
        for liquid, volume_ul in liquids_ul.items()
        if volume_ul
    )
