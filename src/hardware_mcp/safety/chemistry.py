"""What is known about substances: names, boiling points, and what must not meet."""

import math
import re
import threading
from dataclasses import dataclass
from functools import lru_cache

from hardware_mcp.model.text import folded

KELVIN = 273.15
ROOM_C = 22.0
_ATMOSPHERE_BAR = 1.01325

# Each line: the name that is looked up, then what people also call it.
_NAMES = """
water | h2o | di water | deionized water | distilled water | milli-q | 水 | 纯水 | 去离子水 | 蒸馏水 | 超纯水
methanol | meoh | 甲醇
ethanol | etoh | 乙醇 | 无水乙醇 | 酒精
1-propanol | n-propanol | 正丙醇 | 丙醇
isopropanol | 2-propanol | isopropyl alcohol | ipa | 异丙醇
1-butanol | n-butanol | 正丁醇 | 丁醇
ethylene glycol | 乙二醇
glycerol | 甘油
acetone | 丙酮
2-butanone | butanone | mek | 丁酮
acetonitrile | acn | mecn | 乙腈
ethyl acetate | etoac | ea | 乙酸乙酯
methyl acetate | 乙酸甲酯
diethyl ether | ether | et2o | 乙醚
methyl tert-butyl ether | mtbe | 甲基叔丁基醚
tetrahydrofuran | thf | 四氢呋喃
1,4-dioxane | dioxane | 二氧六环 | 1,4-二氧六环
dichloromethane | dcm | methylene chloride | 二氯甲烷
chloroform | 氯仿 | 三氯甲烷
n,n-dimethylformamide | dmf | 二甲基甲酰胺 | n,n-二甲基甲酰胺
dimethyl sulfoxide | dmso | 二甲基亚砜 | 二甲亚砜
n-methyl-2-pyrrolidone | nmp | n-甲基吡咯烷酮
pentane | n-pentane | 正戊烷 | 戊烷
hexane | n-hexane | hexanes | 正己烷 | 己烷
heptane | n-heptane | 正庚烷 | 庚烷
petroleum ether | pet ether | petroleum benzine | benzine | benzin | 石油醚
cyclohexane | 环己烷
benzene | 苯
toluene | 甲苯
pyridine | 吡啶
triethylamine | 三乙胺
acetic acid | acoh | 乙酸 | 醋酸 | 冰醋酸
formic acid | 甲酸
trifluoroacetic acid | tfa | 三氟乙酸
hydrochloric acid | hcl | 盐酸
sulfuric acid | sulphuric acid | h2so4 | 硫酸 | 浓硫酸
phosphoric acid | h3po4 | 磷酸
nitric acid | hno3 | 硝酸 | 浓硝酸
perchloric acid | hclo4 | 高氯酸
sodium hydroxide | naoh | 氢氧化钠
potassium hydroxide | koh | 氢氧化钾
ammonia | ammonium hydroxide | nh4oh | 氨水
sodium hypochlorite | bleach | naocl | 次氯酸钠 | 漂白剂 | 84消毒液
hydrogen peroxide | h2o2 | 过氧化氢 | 双氧水
sodium azide | 叠氮化钠
sodium cyanide | 氰化钠
potassium cyanide | 氰化钾
sodium sulfide | 硫化钠
guanidinium thiocyanate | guanidine thiocyanate | 异硫氰酸胍
acetyl chloride | 乙酰氯
thionyl chloride | 氯化亚砜
isatoic anhydride | 靛红酸酐
benzoic acid | 苯甲酸
salicylic acid | 水杨酸
aspirin | 阿司匹林
paracetamol | acetaminophen | 对乙酰氨基酚 | 扑热息痛
ibuprofen | 布洛芬
caffeine | 咖啡因
urea | 尿素
glycine | 甘氨酸
glucose | 葡萄糖
sodium chloride | nacl | 氯化钠
"""
_ALIASES = {name: names[0] for line in _NAMES.split("\n") if (names := line.split(" | ")) for name in names}
_GROUPS = {
    "acid": "acetic acid, formic acid, trifluoroacetic acid, hydrochloric acid, sulfuric acid, "
    "phosphoric acid, nitric acid, perchloric acid",
    "oxidising acid": "nitric acid, perchloric acid",
    "strong base": "sodium hydroxide, potassium hydroxide",
    "ammonia": "ammonia",
    "bleach": "sodium hypochlorite",
    "peroxide": "hydrogen peroxide",
    "gas-forming salt": "sodium azide, sodium cyanide, potassium cyanide, sodium sulfide, "
    "guanidinium thiocyanate",
    "ketone": "acetone, 2-butanone",
    "chloroform": "chloroform",
    "alcohol": "methanol, ethanol, 1-propanol, isopropanol, 1-butanol, ethylene glycol, glycerol",
    "acid chloride": "acetyl chloride, thionyl chloride",
    "aqueous": "water, hydrochloric acid, phosphoric acid, nitric acid, perchloric acid, sodium hydroxide, "
    "potassium hydroxide, ammonia, sodium hypochlorite, hydrogen peroxide",
}
_CLASHES = (
    ("bleach", "acid", "give off chlorine"),
    ("bleach", "ammonia", "give off chloramines"),
    ("bleach", "gas-forming salt", "give off toxic gas"),
    ("bleach", "peroxide", "give off oxygen violently"),
    ("bleach", "organic solvent", "form toxic chlorinated compounds, with heat"),
    ("acid", "gas-forming salt", "give off toxic gas"),
    ("oxidising acid", "organic solvent", "can ignite or explode"),
    ("peroxide", "ketone", "form explosive peroxides"),
    ("strong base", "chloroform", "react violently"),
    ("acid chloride", "aqueous", "react violently and give off hydrogen chloride"),
    ("acid chloride", "alcohol", "react violently and give off hydrogen chloride"),
)
_DETAIL = re.compile(
    r"\([^()]*\)$|(?<![a-z\d,.-])\d+(\.\d+)? ?(%|[mu]?m|n|mol/l)(?![a-z])"
    r"|\b(diluted?|concentrated|conc|anhydrous|absolute|glacial|saturated|aqueous|aq|household|solution)\b\.?"
    r"|稀|浓|无水|饱和|(?<![氨氧])水溶液|溶液"
)
_loading = threading.Lock()
loaded = threading.Event()


@dataclass(frozen=True)
class Substance:
    boiling_c: float | None
    """Of the liquid. None for a solid or gas, which can only be there in some solvent."""
    groups: frozenset[str]


def plain_name(name: str) -> str:
    """One spelling for `Acetone` and `丙酮`."""
    plain = folded(folded(name).replace("_", " "))
    return _ALIASES.get(plain, plain)


def known_names() -> list[str]:
    """Every spelling that `plain_name` knows."""
    return [each for each in _ALIASES if each]


@lru_cache(maxsize=4096)
def identify(name: str) -> Substance | None:
    """`70% ethanol` and `稀盐酸` count as ethanol and 盐酸. The first call but for water takes seconds."""
    name = plain_name(_DETAIL.sub("", plain_name(name)))
    if name == "water":
        return Substance(100.0, frozenset({"aqueous"}))
    if name == "petroleum ether":
        # `chemicals` takes it for benzene, at 80 °C. Its lightest grade boils from 30 °C.
        return Substance(30.0, frozenset({"organic solvent"}))
    with _loading:
        from chemicals import identifiers, phase_change

        database = identifiers.get_pubchem_db()
        found = database.search_name(name or "?", autoload=False)
        boiling_k, melting_k = (phase_change.Tb(found.CASs), phase_change.Tm(found.CASs)) if found else (0, 0)
    names = {name, plain_name(found.common_name) if found else name}
    groups = {group for group, members in _GROUPS.items() if names & set(members.split(", "))}
    if not found and not groups:
        return None
    liquid = boiling_k and boiling_k - KELVIN > 15 and (melting_k or 0) - KELVIN < 30
    if liquid and re.match(r"C(?![a-z])", found.formula):
        groups.add("organic solvent")
    boiling_c = boiling_k - KELVIN if liquid else None
    if "aqueous" in groups:
        # Ammonia leaves its solution long before the water does.
        boiling_c = None if "ammonia" in groups else min(boiling_c or 100.0, 100.0)
    return Substance(boiling_c, frozenset(groups))


def load() -> None:
    """After this, `identify` is quick."""
    identify("acetone")
    loaded.set()


def clash(one: Substance, other: Substance) -> str | None:
    """What the two do together, if that is dangerous."""
    for first, second, result in _CLASHES:
        if any(first in a.groups and second in b.groups for a, b in ((one, other), (other, one))):
            return result
    return None


def pressure_bar(boiling_c: float, temperature_c: float) -> float:
    """In a vessel closed at room temperature: its warmed air, and the vapour by Clausius and Clapeyron.

    The entropy of vaporisation is the end of its usual range, 85 to 112 J/(mol K), that gives more vapour.
    """
    entropy = 112 if temperature_c > boiling_c else 85
    kelvin = temperature_c + KELVIN
    vapour = math.exp(entropy / 8.314 * (1 - (boiling_c + KELVIN) / kelvin))
    return _ATMOSPHERE_BAR * (vapour + kelvin / (ROOM_C + KELVIN))
