"""Listing the user's photos and videos, and choosing which of their frames to read."""

import copy
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from detexplain.adapters.detector import Detector
from detexplain.core.errors import InputError
from detexplain.core.targets import TargetsLike
from detexplain.data.account import Account
from detexplain.data.dataset import Dataset, Sample
from detexplain.data.folder import ImageFolder, walk
from detexplain.data.sources import ImageFile, VideoClip
from detexplain.io.archive import Json
from detexplain.io.files import sha256
from detexplain.io.video import is_video, video_facts
from detexplain.runs.settings import RunSettings
from detexplain.runs.setup import Setup
from detexplain.studies.field.payload import FieldPayload, frame_id
from detexplain.studies.field.settings import MOST_PASSES, FieldSettings

_CLIP = 60  # the most consecutive frames that are one piece of work and one record


def length_of(sample: Sample) -> int:
    """Return how many frames a sample holds."""
    return sample.source.count if isinstance(sample.source, VideoClip) else 1


class FieldSetup(Setup[FieldPayload]):
    """The start of a field study. Each sample is a photo, or a clip of a video."""

    def __init__(self, settings: FieldSettings) -> None:
        self._asked = settings
        # The labels belong to other images than these.
        super().__init__(
            settings.model_copy(update={"annotations": None, "class_map": {}}), FieldPayload
        )
        self.is_whole = True

    def _loaded(self, truth: TargetsLike | None) -> tuple[Detector, Dataset]:
        from detexplain.adapters.load import load_model

        settings, root = self._asked, self._asked.images
        if not root.exists():
            raise InputError(f"{root} doesn't exist. Give --images a video or a folder.")
        files = list(walk(root)) if root.is_dir() else [root]
        photos = ImageFolder(root if root.is_dir() else root.parent, files)
        account = Account(
            format="footage with no labels", source=str(root), folder=str(photos.root)
        )
        videos = _readable_videos([path for path in files if is_video(path)], photos, account)
        if not (videos or photos.files):
            raise InputError(f"{root} holds no photo or video that can be read. Check --images.")
        for path in photos.unreadable:
            account.leave_out("image", "in a format that is not read", path)
        model = copy.copy(load_model(settings.model, **settings.model_options()))
        model.rules = replace(model.rules, own_validation=False)  # which only AP would need
        self.most_frames = settings.limit or max(MOST_PASSES // model.passes_per_image, 1)
        # Clips are shortened so that every video gets one, and so that they fill the limit.
        per_video = max(self.most_frames // max(len(videos), 1), 1)
        length = per_video // math.ceil(per_video / _CLIP)
        samples = [
            Sample(name, name, ImageFile(path), None, None) for name, path in photos.files.items()
        ]
        for name, (path, frames, fps) in videos.items():
            checksum = sha256(path)
            for start in range(0, frames, length):
                clip = VideoClip(
                    path, checksum, start, min(length, frames - start), fps, bool(settings.ray)
                )
                samples.append(Sample(frame_id(name, start), name, clip, None, None, group=name))
        account.images = sum(map(length_of, samples))
        account.unit = "frame" if videos else "photo"
        self.lengths = {name: frames for name, (_, frames, _) in videos.items()}
        self.photos = len(photos.files)
        return model, Dataset(tuple(samples), account)

    def _choose(self, request: Json) -> list[Sample]:
        """Return evenly spaced clips of each video, and photos, in their stored order."""
        samples, total = self.dataset.samples, self.dataset.account.images
        if total <= self.most_frames:
            return list(samples)
        by_source = defaultdict(list)
        for sample in samples:
            by_source[sample.group].append(sample)
        chosen: list[Sample] = []
        left = self.most_frames
        # The shortest go first, since each of them may need more than its share.
        for group in sorted(by_source.values(), key=lambda group: sum(map(length_of, group))):
            frames, length = sum(map(length_of, group)), length_of(group[0])
            count = min(max(int(left * frames / total) // length, 1), left // length, len(group))
            chosen += _evenly(group, count)
            left, total = left - count * length, total - frames
        return chosen

    def _settings_for_flags(self) -> RunSettings:
        is_path = isinstance(self._asked.annotations, Path)
        return self._asked.model_copy(
            update={"model": None} | ({} if is_path else {"annotations": None})
        )


def _evenly(samples: Sequence[Sample], count: int) -> list[Sample]:
    return [samples[int((number + 0.5) * len(samples) / count)] for number in range(count)]


def _readable_videos(
    paths: Sequence[Path], photos: ImageFolder, account: Account
) -> dict[str, tuple[Path, int, float]]:
    """Return each video's path, length and rate by its name, and account for damaged ones."""
    videos, errors = {}, []
    for path in paths:
        name = path.relative_to(photos.root).as_posix()
        try:
            facts = video_facts(path)
        except InputError as error:
            errors.append(error)
            account.readings.append(f"Left out: {error}")
            continue
        videos[name] = path, facts.frames, facts.fps
        if facts.is_cut_short:
            account.readings.append(
                f"{path} is cut short or damaged: only the first {facts.frames:,} of its "
                f"{facts.declared:,} frames can be read, and those are used. For the rest, copy it "
                "again."
            )
    if errors and not (videos or photos.files):
        raise errors[0]
    return videos
