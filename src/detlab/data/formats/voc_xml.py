"""One image's labels in the XML that PASCAL VOC began and ImageNet took over."""

from dataclasses import dataclass
from xml.etree.ElementTree import Element

from detlab.data.formats.assembly import Assembly, LabelledImage, Object
from detlab.data.images import Size
from detlab.data.locating import stem_of
from detlab.data.text import first_bytes, number, read_xml
from detlab.errors import DetlabError

_CORNERS = ("xmin", "ymin", "xmax", "ymax")


@dataclass(frozen=True)
class XmlFile:
    path: str
    image: str
    size: Size  # zeros where the file has none
    objects: list[Object]  # with their corners as written

    def located(self, assembly: Assembly) -> LabelledImage:
        # People rename an image and its labels together, and leave the old name inside.
        by_stem = stem_of(self.path)
        spellings = [self.image] if stem_of(self.image) == by_stem else [by_stem, self.image]
        path, size = assembly.locate([each for each in spellings if each], self.path, self.size)
        return LabelledImage(path, size, self.objects)


def is_annotation(path: str) -> bool:
    head = first_bytes(path)
    return b"<annotation" in head and b"<annotations" not in head


def read_annotation(path: str) -> XmlFile:
    root = read_xml(path)
    if root.tag != "annotation":
        raise DetlabError(f"{path} holds <{root.tag}> and not a VOC <annotation>; export the labels as VOC.")
    size = root.find("size")
    height, width = (0, 0) if size is None else (_side(size, "height", path), _side(size, "width", path))
    image = (root.findtext("filename") or "").strip().replace("\\", "/")
    return XmlFile(path, image, (height, width), [_object(each, path) for each in root.findall("object")])


def _object(element: Element, path: str) -> Object:
    # Direct children only: a person's <part> has a name and a box of its own.
    name, box = (element.findtext("name") or "").strip(), element.find("bndbox")
    if not name or box is None:
        raise DetlabError(
            f"{path} has an <object> without a {'<bndbox>' if name else '<name>'}; add or remove it."
        )
    difficult = (element.findtext("difficult") or "").strip().lower() in ("1", "1.0", "true", "yes")
    return Object(name, [_number(box, corner, path) for corner in _CORNERS], difficult=difficult)


def _side(size: Element, tag: str, path: str) -> int:
    side = _number(size, tag, path) if (size.findtext(tag) or "").strip() else 0
    return int(side) if 0 < side < 2**31 else 0


def _number(parent: Element, tag: str, path: str) -> float:
    text = parent.findtext(tag) or ""
    try:
        return number(text)
    except ValueError:
        raise DetlabError(f"{path} has '{text.strip()[:40]}' for <{tag}>; write a number there.") from None
