"""XML as the SiLA 2 and OPC UA readers want it: bounded, and with no namespaces in its tags."""

from xml.etree import ElementTree

from hardware_mcp.model.errors import invalid


class _Builder(ElementTree.TreeBuilder):
    def doctype(self, *_: object) -> None:
        raise ElementTree.ParseError("it has a DOCTYPE, whose entities are not read")


def parse(content: bytes | str, name: str) -> ElementTree.Element:
    try:
        root = ElementTree.fromstring(content, ElementTree.XMLParser(target=_Builder()))
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise invalid(f"{name} is no readable XML: {error}.", "Export it again, as UTF-8.") from None
    for each in root.iter():
        each.tag = each.tag.rpartition("}")[2]
    return root


def text_of(element: ElementTree.Element, path: str) -> str:
    return (element.findtext(path) or "").strip()
