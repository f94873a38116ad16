"""Detecting the format of a dataset's file from its suffix and the start of its content."""

import re
from pathlib import Path

from detexplain.core.errors import InputError
from detexplain.data.folder import is_image
from detexplain.io.files import text_start

COCO, CVAT, TABLE, VOC, LABELME, YOLO = "COCO", "CVAT XML", "CSV", "Pascal VOC", "LabelMe", "YOLO"
YAML, DARKNET, LIST, NAMES = "data.yaml", "Darknet's .data", "list of images", "names file"
READ = "COCO, LVIS, YOLO, Pascal VOC, CVAT's XML, LabelMe's JSON, or a CSV of boxes"
AS_CSV = (
    "Write the boxes to a CSV with the header file,label,xmin,ymin,xmax,ymax, in pixels and one "
    "box to a row, and give that as --annotations."
)
_NUMBER = r"[-+]?[\d.,]+(e[-+]?\d+)?"
# These formats are not read, but they are recognised so that the error can give fitting advice.
# Each has a pattern that matches near the start of the file.
_RESULTS = "a file of results, with a detector's boxes in place of true ones"
_UNSUPPORTED = {
    "BDD100K's or Scalabel's JSON": r'"box2d"\s*:',
    "a SageMaker Ground Truth manifest": r'^\{.*"source-ref"\s*:',
    "a Vertex AI file": r'^\{.*"imageGcsUri"\s*:',
    "a Labelbox export": r'"(data_row|Labeled Data)"\s*:',
    "CrowdHuman's .odgt": r'^\{.*"gtboxes"\s*:',
    "a VoTT export": r'"asset"\s*:.*"regions"\s*:',
    "a V7 Darwin export": r'"bounding_box"\s*:\s*\{',
    "a Cityscapes file of polygons": r'^\{.*"imgHeight"\s*:',
    "Label Studio's own JSON": r'^\[.*"(result|rectanglelabels|annotation_id)"\s*:',
    "Create ML's JSON": r'^\[.*"coordinates"\s*:',
    _RESULTS: r'^\[.*"score"\s*:',
    "a VGG Image Annotator file": r'"(_via_\w+|shape_attributes)"\s*:',
    "a Supervisely file": r'"(classTitle|geometryType)"\s*:',
    "a Datumaro file": r'^\{.*"categories"\s*:\s*\{',
    "the XML of MIT's LabelMe": r"^<.*<imagesize>",
    "a KITTI label file": rf"^[A-Za-z_]+( {_NUMBER}){{14,15}}\s",
    "a DOTA label file": rf"^imagesource:|^({_NUMBER} ){{8}}[A-Za-z]",
    "a VisDrone label file": r"^(-?\d+,){7}\d+,?(\s|$)",
    "a MOT Challenge label file": r"^\d+,-?\d+(,-?[\d.]+){7,8}(\s|$)",
    "an ICDAR label file": r"^(-?\d+, ?){8}[^\d\s-]",
    "a list of images with boxes, as keras-yolo3 takes": r"^\S+\.\w{3,4}( (\d+,){4}\d+)+(\s|$)",
    "a WIDER FACE label file": r"^\S+\.jpg\s+\d+\s+(\d+ ){9}",
}


def kind_of(path: Path) -> str | None:
    """Return a file's kind as one of this module's constants, or None if it is not supported."""
    start, suffix = text_start(path), path.suffix.lower()
    if suffix in (".yaml", ".yml"):
        return YAML
    if start.startswith("{"):
        if _unsupported_format(start) and not re.search(r'"(category_id|imagePath)"\s*:', start):
            return None
        if re.search(r'"shapes"\s*:', start):
            return LABELME
        # In a long COCO file, licences or categories may fill the whole part that was read.
        coco = re.search(r'"(images|annotations|licenses)"\s*:\s*\[', start)
        if coco or ('"categories"' in start and path.stat().st_size > 4 * len(start)):
            return COCO
        return None
    if start.startswith("<"):
        root = re.search(r"<(\w+)", re.sub(r"<!--.*?-->", "", start, flags=re.DOTALL))
        known = {"annotations": CVAT, "annotation": VOC}
        return known.get(root[1]) if root and "<imagesize>" not in start else None
    if start.startswith("[") or "\0" in start or _unsupported_format(start):
        return None
    if re.search(r"^(names|train|valid)\s*=", start, re.MULTILINE):
        return DARKNET
    if re.search(r"^(names|nc):", start, re.MULTILINE):
        return YAML
    first = start.partition("\n")[0].strip()
    if is_image(first) and not re.search("[,;\t]", first):
        return LIST
    if suffix == ".txt" and (not start or re.match(rf"\S+([ \t]+{_NUMBER}){{4}}", first)):
        return YOLO
    if suffix in (".csv", ".tsv") or re.search(r"(?i)(file|image)\w*.?[,;\t]", first):
        return TABLE
    return NAMES if suffix in (".txt", ".names", ".labels") else None


def _unsupported_format(start: str) -> str | None:
    """Return the name of the unsupported format that this start of a file matches, or None."""
    tools = (name for name, sign in _UNSUPPORTED.items() if re.search(sign, start, re.DOTALL))
    return next(tools, None)


def refuse_if_named(path: Path) -> None:
    """Raise InputError with specific advice if a file is in a known but unsupported format."""
    start = text_start(path)
    if path.suffix.lower() in (".zip", ".tar", ".gz", ".tgz") or start.startswith("PK\x03"):
        spreadsheet = path.suffix.lower() in (".xlsx", ".ods")
        advice = (
            "a spreadsheet. Save it as CSV"
            if spreadsheet
            else "an archive. Unpack it, and give the folder"
        )
        raise InputError(f"{path} is {advice}.")
    name = "a TFRecord" if "record" in path.suffix.lower() else _unsupported_format(start)
    if name == _RESULTS:
        raise InputError(f"{path} is {name}. Give it to diagnose as --predictions, beside labels.")
    if name:
        raise InputError(
            f"{path} is {name}, which is not read. If its tool can export COCO, YOLO or Pascal "
            f"VOC, give that. If not: {AS_CSV}"
        )
