"""The images that runs add to a dataset: empty scenes to train on, and frames to label."""

from collections.abc import Sequence
from pathlib import Path

from detexplain.core.labels import match_label
from detexplain.data.account import counted
from detexplain.data.dataset import Sample
from detexplain.data_checks.scenes import equal_files
from detexplain.io.files import slug
from detexplain.repairing.changes import DatasetChange, NotRepairable
from detexplain.repairing.source import TRAIN, DatasetPhoto, SourceData
from detexplain.repairing.to_label import FOLDER, HOW_TO_IMPORT


def add_backgrounds(scenes: Sequence[Sample], source: SourceData) -> DatasetChange:
    """Add empty scenes to the training split, except any that the dataset already has."""
    if source.has_class_folders:
        raise NotRepairable("A folder for each class has no place for them. Add a class for them.")
    files = [scene for scene in scenes if scene.path]
    paths = [sample.path or Path() for sample in (*files, *(p.sample for p in source.photos))]
    # Of the files that are the same, a dataset's own comes last.
    known = {files[n].id for same in equal_files(paths) for n in same[:-1] if n < len(files)}
    new = [DatasetPhoto(scene, None, TRAIN) for scene in scenes if scene.id not in known]
    if not new:
        raise NotRepairable("The dataset already has each empty scene that drew a false alarm.")
    source.photos += new
    text = (
        f"Added {counted(len(new), 'empty scene')} with a false alarm to training, as backgrounds. "
        "Test the next model on other empty scenes, since it will know these."
    )
    if known:
        text += f" The dataset already has {len(known):,} more."
    return DatasetChange("backgrounds", text, len(new), examples=new)


def frames_to_label(frames: Sequence[Sample], class_names: Sequence[str]) -> DatasetChange:
    """Return the change that sets frames apart for labelling. Its examples are all the frames."""
    photos = []
    for number, frame in enumerate(frames, 1):
        indices = {box.label: match_label(box.label, class_names) for box in frame.truth or ()}
        names = {label: class_names[n] for label, n in indices.items() if n is not None}
        name = f"{number:02}-{slug(Path(frame.name).stem)}.jpg"
        photos.append(DatasetPhoto(frame.renamed(names), None, FOLDER, name=name))
    text = (
        f"Put {counted(len(photos), 'frame')} from the field in {FOLDER}/, with "
        f"{counted(sum(len(photo.truth) for photo in photos), 'draft box')} from its tracks. "
        f"They are in no split: check every box, and then add them to training. {HOW_TO_IMPORT}"
    )
    return DatasetChange("frames", text, len(photos), examples=photos)
