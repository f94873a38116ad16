"""The first phase: one pass per image, and what it shows of each true box."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from detexplain.adapters.detector import Detector
from detexplain.core.boxes import MATCH_IOU, clipped, iou
from detexplain.data.dataset import TrueBox
from detexplain.report.photos import crop_frame, keep_pictures
from detexplain.runs.record import Record
from detexplain.runs.work import LoadedImage
from detexplain.studies.diagnose.exhibits import exhibits
from detexplain.studies.diagnose.labels import suspicions
from detexplain.studies.diagnose.payload import DiagnosisPayload, ObjectFacts

_EDGE = 0.005  # of the image's side


@dataclass(frozen=True)
class SurveyJob:
    model: Detector
    threshold: float

    def is_done(self, record: Record[DiagnosisPayload]) -> bool:
        return record.payload.objects is not None

    def extend(
        self, record: Record[DiagnosisPayload], image: LoadedImage
    ) -> Record[DiagnosisPayload]:
        grey = cv2.cvtColor(np.ascontiguousarray(image.frame.picture), cv2.COLOR_RGB2GRAY)
        detail = cv2.Laplacian(grey, cv2.CV_32F)
        objects = [_facts(box, image, grey, detail) for box in record.truth or ()]
        found = {"objects": objects, "image_size": image.frame.image_size}
        return replace(
            record,
            payload=record.payload.model_copy(update=found),
            pictures=self._pictures(record, image),
        )

    def _pictures(self, record: Record[DiagnosisPayload], image: LoadedImage) -> dict[str, bytes]:
        assert record.detections is not None
        labels = self.model.labels
        shown = [one.boxes for one in exhibits(record, labels, self.threshold)]
        for one in suspicions(
            record.image, record.file, record.truth or (), record.detections, labels
        ):
            shown.append([box.xyxy for box in (one.predicted, one.truth) if box])
        frames = [crop_frame(boxes, image.frame.image_size) for boxes in shown]
        return keep_pictures(image.pixels, frames) if frames else {}


def _facts(box: TrueBox, image: LoadedImage, grey: np.ndarray, detail: np.ndarray) -> ObjectFacts:
    frame, proposals, labels = image.frame, image.proposals, image.model.labels
    xyxy = frame.to_window(np.array(box.xyxy))
    x0, y0 = np.minimum(clipped(xyxy, frame.size)[:2].astype(int), np.subtract(frame.size, 1))
    window = slice(y0, max(round(xyxy[3]), y0 + 1)), slice(x0, max(round(xyxy[2]), x0 + 1))
    confidence = 0.0
    if box.label in labels:
        on = proposals[iou(frame.to_input(np.array([box.xyxy])), proposals.xyxy)[0] >= MATCH_IOU]
        confidence = (on.objectness * on.probabilities[:, labels.index(box.label)]).max(initial=0)
    shares = xyxy / np.tile(frame.size, 2)
    return ObjectFacts(
        width=xyxy[2] - xyxy[0],
        height=xyxy[3] - xyxy[1],
        at_edge=bool(shares[:2].min() < _EDGE or shares[2:].max() > 1 - _EDGE),
        brightness=grey[window].mean(),
        contrast=grey[window].std(),
        sharpness=detail[window].std() / max(grey[window].std(), 1),
        confidence=confidence,
    )
