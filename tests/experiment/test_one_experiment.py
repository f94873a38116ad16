"""Every study reaches the model in one way, and reads a box's outcome in one way."""

import traceback
from pathlib import Path

import numpy as np
import pytest

import detexplain as dx
from detexplain.core.detections import DetectionTable
from detexplain.data.dataset import Sample, TrueBox
from detexplain.data.sources import ImageArray
from detexplain.evaluation.errors import find_errors
from detexplain.evaluation.matching import ScoredImage
from detexplain.experiment.trials import Experiment
from detexplain.live.what_if import UserEdit, WhatIf
from detexplain.probe.executor import Executor
from detexplain.probe.image import ModelImage
from detexplain.runs import identity, timing
from detexplain.runs.record import Payload, Record
from detexplain.studies.audit.subjects import subjects_of
from detexplain.studies.diagnose.causes.intervention import Intervention, PossibleFix
from tests.studies.diagnose import blobs

pytestmark = pytest.mark.filterwarnings("ignore::detexplain.core.errors.Notice")
PACKAGE = Path(dx.__file__).parent
BOX, STICKER = (60, 50, 100, 100), (146, 108, 156, 118)


def callers():
    """Return the package's files on the stack, outside the adapters, the innermost first."""
    paths = (Path(frame.f_code.co_filename) for frame, _ in traceback.walk_stack(None))
    return [p for p in paths if p.is_relative_to(PACKAGE) and "adapters" not in p.parts]


@pytest.mark.parametrize(
    ("study", "options"),
    [
        ("audit", {}),
        ("field", {"expect": "blue"}),
        ("diagnose", {"explain": 3, "trials": "channels"}),
        ("sweep", {"limit": 2, "steps": 4, "methods": "hsic:budget=20,hsic-search"}),
    ],
)
def test_only_the_probe_calls_the_model_and_every_pass_is_counted(tmp_path, study, options):
    inputs, calls = blobs.write_dataset(tmp_path, blobs.mixed_scenes(16)), []
    model = blobs.detector(least=20, watch=lambda: calls.append(callers()))
    calls.clear()
    summary = getattr(dx, study)(model, **inputs, **options, progress=False).summary
    # A model with other settings tries itself on a sample photo as it is loaded.
    calls = [files for files in calls if files[0].name != "setting_trials.py"]
    assert {files[0].parent.name for files in calls} == {"probe"}
    about_the_model = {Path(identity.__file__), Path(timing.__file__)}
    assert summary["passes"] == sum(about_the_model.isdisjoint(files) for files in calls) > 16


def test_the_audit_a_cause_and_the_live_page_agree_on_an_outranked_box():
    """With the sticker painted over, blue is still over the threshold, but red leads."""

    def detect(images):
        stickers = [(image[..., 1] > 230).sum() > 8 for image in images]
        return [([BOX], [[0.1, 0.9] if sticker else [0.9, 0.4]]) for sticker in stickers]

    model = dx.load_model(detect, names=blobs.NAMES)
    pixels = blobs.scene((BOX, "red"), (STICKER, "sticker"))
    change = UserEdit(strokes=[(0.15, [(0.755, 0.753)])])
    edits = tuple(change.edits((0.5, 0.5)))
    table = DetectionTable.from_rows([*BOX, 0.9, 1])

    record = Record(image=0, file="", payload=Payload(), size=(200, 150), detections=table)
    [subject] = subjects_of(record, model, 0.3)
    [[audited]] = Experiment(Executor(model), pixels, 0.3).run([subject.trial(*edits)[1]])
    assert (audited.winner, audited.confidence("blue")) == ("red", pytest.approx(0.4))

    [error] = find_errors(ScoredImage([TrueBox(BOX, "red", False)], table, model.labels))
    cause = Intervention(ModelImage(model, pixels), error, 0.3, np.random.default_rng(0))
    [seen] = cause.observe([(PossibleFix("", "", edits), None)])
    assert (seen.label, seen.wrong_confidence) == (audited.winner, audited.confidence("blue"))

    live = WhatIf(model, pixels, 0.3)
    assert {s["label"]: s["after"] for s in live.look(change, BOX)["scores"]} == audited.confidences
    answer = live.confirm(change, BOX, "blue")
    assert answer["confirmed"]
    assert "then sees “red” in 8" in answer["text"]


def test_an_image_need_not_be_a_file():
    pixels = blobs.scene((BOX, "red"))
    first, same, other = (ImageArray(image) for image in (pixels, pixels.copy(), pixels[:, ::-1]))
    assert first.checksum() == same.checksum() != other.checksum()
    assert np.array_equal(Sample(0, "frame 0", first, None, None).pixels("auto"), pixels)
