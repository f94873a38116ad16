"""Cut a COCO set's large objects out into a folder for each class, to stand in for ImageNet."""

import argparse
from pathlib import Path

from PIL import Image

from detexplain.data.load import load_dataset
from detexplain.io.files import atomic_write, slug
from detexplain.io.images import read_image

LEAST_SIDE = 128


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("images", "annotations", "out"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--classes", default="bird,cat,dog,sheep,cow,elephant,bear,zebra")
    arguments = parser.parse_args()
    for sample in load_dataset(arguments.images, arguments.annotations).samples:
        for index, box in enumerate(sample.truth or ()):
            x0, y0, x1, y1 = map(round, box.xyxy)
            wanted = box.label in arguments.classes.split(",") and not box.crowd
            if sample.path and wanted and min(x1 - x0, y1 - y0) >= LEAST_SIDE:
                margin = max(x1 - x0, y1 - y0) // 4
                crop = read_image(sample.path)[
                    max(y0 - margin, 0) : y1 + margin, max(x0 - margin, 0) : x1 + margin
                ]
                with atomic_write(
                    arguments.out / slug(box.label) / f"{slug(str(sample.id))}-{index}.png"
                ) as file:
                    Image.fromarray(crop).save(file, "png")


if __name__ == "__main__":
    main()
