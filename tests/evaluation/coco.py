"""pycocotools, as the oracle for AP."""

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval


def evaluated(truth, results):
    evaluation = COCOeval(truth, results, "bbox")
    evaluation.evaluate()
    evaluation.accumulate()
    precision = evaluation.eval["precision"][:, :, :, 0, -1]
    precision = precision[:, :, precision[0, 0] >= 0]
    return {"ap": precision.mean(), "ap50": precision[0].mean()}


def pycocotools_ap(images):
    labels = images[0].labels

    def indexed(rows):
        coco = COCO()
        coco.dataset = {
            "images": [{"id": number} for number in range(len(images))],
            "categories": [{"id": index} for index in range(len(labels))],
            "annotations": [
                {"id": n, "image_id": image, "category_id": category, "area": 1}
                | more
                | {"bbox": [*xyxy[:2], *np.subtract(xyxy[2:], xyxy[:2])]}
                for n, (image, xyxy, category, more) in enumerate(rows, 1)
            ],
        }
        coco.createIndex()
        return coco

    truth = [
        (number, box.xyxy, labels.index(box.label), {"iscrowd": int(box.crowd)})
        for number, image in enumerate(images)
        for box in image.truth
    ]
    results = [
        (number, row[:4], int(row[5]), {"score": row[4]})
        for number, image in enumerate(images)
        for row in image.detections.to_rows()
    ]
    return evaluated(indexed(truth), indexed(results))
