"""A study from outside the package: the mean brightness under each image's detections."""

import json
from dataclasses import dataclass, replace
from typing import Annotated

import pyarrow as pa
import pytest

import detexplain as dx
from detexplain.options import Flag
from detexplain.report.sections import Section
from detexplain.runs.record import Payload
from detexplain.runs.run import Run
from detexplain.runs.settings import RunSettings
from detexplain.runs.setup import Setup
from detexplain.runs.study import Study
from detexplain.runs.summary import StudySummary
from detexplain.studies.table import STUDIES


class Settings(RunSettings):
    channel: Annotated[int, Flag("Which colour to measure.", "N", int, stored=True)] = 0


class Brightness(Payload):
    peak: int | None = None


@dataclass(frozen=True)
class Job:
    model: object
    channel: int

    def is_done(self, record):
        return record.payload.peak is not None

    def extend(self, record, image):
        return replace(record, payload=Brightness(peak=image.pixels[..., self.channel].max()))


@dataclass(frozen=True, kw_only=True)
class Peaks(StudySummary):
    peaks: list[int]


class Results(Run):
    payload = Brightness

    def summarize(self, records):
        peaks = [record.payload.peak for record in records]
        return Peaks(peaks=peaks, passes=len(peaks)), pa.table({"peak": peaks})

    def sections(self):
        return [Section("Brightness", f"The peaks are {self.summary['peaks']}.")]


class Plan:
    def __init__(self, settings):
        self.setup = Setup(settings, Brightness)
        self.job, self.manifest = (
            Job(self.setup.model, settings.channel),
            self.setup.manifest("peaks", "peaks"),
        )
        self.setup.check(self.manifest)
        self.left = self.setup.unfinished(self.job)

    def describe(self):
        return f"{len(self.left)} images to do."

    def run(self, progress):
        self.setup.start(self.manifest)
        self.setup.execute(self.job, self.left, "peaks", progress)
        return Results(self.setup.folder.path)


STUDY = Study(
    kind="peaks",
    command="peaks",
    help="Measure peaks.",
    settings=Settings,
    plan=f"{__name__}:Plan",
    results=f"{__name__}:Results",
)


def test_it_runs_resumes_loads_and_gets_a_report(cli, toy_weights, dataset, tmp_path, monkeypatch):
    monkeypatch.setitem(STUDIES, "peaks", STUDY)
    out = tmp_path / "run"
    command = ["peaks", "--model", toy_weights, "--images", dataset["images"], "--out", out]
    command += ["--workers=1", "--channel=1"]
    assert len(json.loads(cli(*command, "--limit=1", "--json")[1])["peaks"]) == 1
    assert cli(*command, "--dry-run")[1] == "3 images to do.\n"
    assert "The peaks are [255, 10, 255, 10]" in cli(*command)[1]
    assert "channel is 2 here and 1 in the run" in cli(*command, "--channel=2")[2]
    assert dx.load_run(out).boxes["peak"].to_pylist() == [255, 10, 255, 10]
    (out / "report.html").unlink()
    assert cli("report", out)[0] == 0
    assert "The peaks are [255, 10, 255, 10]" in (out / "report.html").read_text()

    monkeypatch.delitem(STUDIES, "peaks")
    with pytest.raises(dx.InputError, match="of the kind 'peaks'"):
        dx.load_run(out)
