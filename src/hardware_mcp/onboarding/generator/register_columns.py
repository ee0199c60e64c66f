"""How vendors spell the headings and cells of a Modbus register table."""

import re
import unicodedata
from dataclasses import dataclass

SPELLINGS = {
    column: set(words.split())
    for column, words in {
        "address": "address* addr* adr* adresse* registeraddress* registeradresse* modbusaddress* "
        "startaddress* dec decimal 地址* 寄存器地址* 起始地址* 通讯地址* "
        "通信地址* modbus地址* 十进制地址 十进制",
        "hex": "hex hexaddress addresshex address(hex) hexadecimal adresse(hex) 十六进制地址 "
        "十六进制 地址(hex) 地址(十六进制) 寄存器地址(hex) 寄存器地址(十六进制)",
        "register": "register* reg registernumber registerno modbusregister plcaddress "
        "寄存器 寄存器号 plc地址",
        "name": "name parameter parametername registername variable tag signal signalname label bezeichnung "
        "信号名称 名称 参数 参数名 参数名称 变量名 寄存器名称 变量名称",
        "symbol": "symbol englishname 英文名 英文名称 符号",
        "description": "description meaning content beschreibung 描述 说明 含义 功能 功能说明 内容",
        "remark": "remark remarks note notes comment comments bemerkung 备注",
        "table": "table registertype objecttype area 寄存器类型 区域 存储区",
        "function": "functioncode functioncodes fc 功能码",
        "type": "datatype format dataformat datentyp 数据类型 数据格式",
        "kind": "type typ 类型",  # Either the table or the data type.
        "length": "length* size* count quantity registers words 长度* 寄存器数量 寄存器个数 数量",
        "access": "access r/w rw read/write zugriff 读写 读/写 读写属性 属性 权限 访问 读写权限",
        "unit": "unit units einheit 单位",
        "scale": "scale scaling scalefactor factor multiplier resolution gain faktor 系数 比例 倍率 分辨率 "
        "精度 缩放 比例系数 增益",
        "divisor": "divisor divider teiler 除数",
        "decimals": "decimals decimalplaces 小数位 小数位数",
        "min": "min minimum minvalue lowerlimit 最小值 最小 下限",
        "max": "max maximum maxvalue upperlimit 最大值 最大 上限",
        "range": "range valuerange settingrange limits values scope bereich wertebereich "
        "范围 取值范围 设定范围 量程",
    }.items()
}
_TABLES = {
    "holding": "holding|保持|^4x$|^hr$",
    "discrete": "discrete|inputstatus|离散|^1x$|^di$",
    "input": "input|输入寄存器|^3x$|^ir$",
    "coil": "coil|线圈|^0x$",
}
_FUNCTIONS = {3: "holding", 6: "holding", 16: "holding", 4: "input", 1: "coil", 5: "coil", 2: "discrete"}
_TYPES = {
    "uint16": "uint16 u16 uint word ushort unsigned unsignedshort unsignedint unsigned16 enum "
    "bitmap bitfield 无符号整型 无符号整数 16位无符号 16位无符号整数 无符号16位",
    "int16": "int16 i16 s16 sint16 int integer short signed signed16 整型 整数 有符号整型 "
    "有符号整数 16位有符号 16位有符号整数 有符号16位",
    "uint32": "uint32 u32 udint dword ulong unsignedlong unsigned32 32位无符号 32位无符号整数 无符号长整型",
    "int32": "int32 i32 s32 sint32 dint long signed32 32位有符号 32位有符号整数 长整型",
    "uint64": "uint64 u64",
    "int64": "int64 i64 s64",
    "float32": "float32 f32 float real single ieee754 浮点 浮点数 浮点型 单精度浮点数 32位浮点数",
    "float64": "float64 f64 double lreal 双精度浮点数",
    "bit": "bool boolean bit 布尔 位 开关量",
    "text": "string str ascii text 字符串",
}
_ACCESS = {
    "rw": "rw wr readwrite read&write readandwrite lesenschreiben 读写 可读写 可读可写",
    "r": "r ro read readonly lesen nurlesen 读 只读",
    "w": "w wo write writeonly schreiben nurschreiben 写 只写",
}
_PREFIXES = {"0": "coil", "1": "discrete", "3": "input", "4": "holding"}
_ADDRESS = re.compile(r"(?:0x([0-9a-f]{1,4})|([0-9a-f]{1,5})h|([0-9a-f]{1,6}))(?:\.(\d\d?))?(?:[-~–,/…].*)?")


@dataclass(frozen=True)
class Address:
    digits: str
    marked_hex: bool
    bit: int | None

    def reference(self, table: str | None) -> tuple[str, int] | None:
        """The table and the number in it, if this is written as 40001 is, and `table` agrees."""
        if self.marked_hex or not re.fullmatch(r"[0134]\d{4,5}", self.digits):
            return None
        named = _PREFIXES[self.digits[0]]
        return (named, int(self.digits[1:])) if table in (None, named) else None


def folded(text: str) -> str:
    return re.sub(r"[\s_]", "", unicodedata.normalize("NFKC", text[:100])).casefold()


def address(text: str) -> Address | None:
    """Of a span such as 40001-40002, the first."""
    text = re.sub(r"^([134])(?:[x:]|-(?=0))(?=\d{4,5}$)", r"\1", folded(text))  # 4x0001
    # A spreadsheet's 40,001 is no list of two, as 100,101 is.
    if (grouped := re.fullmatch(r"([1-9]\d{0,2}),(\d{3})", text)) and grouped[2] != str(int(grouped[1]) + 1):
        text = text.replace(",", "")
    if (match := _ADDRESS.fullmatch(text)) is None:
        return None
    return Address(match[1] or match[2] or match[3], not match[3], int(match[4]) if match[4] else None)


def table(text: str) -> str | None:
    return next((name for name, pattern in _TABLES.items() if re.search(pattern, folded(text))), None)


def functions(text: str) -> tuple[str | None, bool]:
    """The table that these function codes reach, and whether one of them writes."""
    found = re.findall(r"(0x)?([0-9][0-9a-f]?)(h?)", text.casefold())
    codes = [int(n, 16 if x or h or n == "10" or not n.isdecimal() else 10) for x, n, h in found]
    return next((_FUNCTIONS[n] for n in codes if n in _FUNCTIONS), None), bool({5, 6, 15, 16} & {*codes})


def codes(text: str) -> list[int]:
    """Of a list such as `0: off, 1: on`. One that also has bits, a span or other entries gives none."""
    found = [int(each) for each in re.findall(r"(?<![A-Za-z\d.-])(\d{1,5}) ?(?:=|:(?!\d))", text)]
    spans = re.findall(r"(\d{1,9}) ?(?:\.{2,3}|[~〜–—至到-]|to|bis) ?(\d{1,9})", text)
    if (
        len(found) < max(2, len(re.findall(r"\d[a-fA-FhH]? ?[=:]", text)))
        or re.search(r"bit ?\d|(?:^|[\s,;])位 ?\d|[<>≤≥]", text, re.IGNORECASE)
        or any(code not in found for low, high in spans for code in range(int(low), int(high) + 1))
    ):
        return []
    return list(dict.fromkeys(found))


def data_type(text: str) -> str | None:
    return _among(_TYPES, re.sub(r"_t$|[(\[].*", "", text.strip()).replace("-", ""))


def access(text: str) -> str | None:
    return _among(_ACCESS, re.sub("[-/／,]", "", text))


def _among(spellings: dict[str, str], text: str) -> str | None:
    return next((name for name, words in spellings.items() if folded(text) in words.split()), None)
