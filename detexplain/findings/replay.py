"""The paired tests behind a finding, stored so that they can be replayed on another model."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import TypeAdapter

from detexplain.data.dataset import ImageId
from detexplain.experiment.effect import Effect, paired_effect
from detexplain.experiment.outcome import Outcome, Place
from detexplain.experiment.trials import Trial
from detexplain.io.archive import Json, read_archive, write_archive
from detexplain.io.files import digest
from detexplain.perturb.edits import Adjust, Edit, Hide, Move, Paste

FOLDER = "tests"
_VERSION = 1
_PLAIN_EDITS: dict[str, TypeAdapter[Any]] = {
    kind.__name__: TypeAdapter(kind) for kind in (Adjust, Hide, Move)
}
_PLACES = TypeAdapter(tuple[Place, ...])

# What is read from an outcome: the confidence of a class, that of its best rival, the lead of the
# one over the other, or whether the class wins.
Reading = Literal["support", "rival", "lead", "wins"]


def read_value(outcome: Outcome, reading: Reading, label: str) -> float:
    """Return one reading of an outcome, from 0 to 1."""
    own, rival = outcome.support(label), outcome.best_other_support(label)
    values = {"support": own, "rival": rival, "lead": (1 + own - rival) / 2}
    return float(outcome.wins(label)) if reading == "wins" else values[reading]


@dataclass(frozen=True)
class TrialPair:
    """One object under an edit and under its control."""

    image: ImageId
    treated: Trial
    control: Trial
    label: str  # the class that is read
    places: tuple[int, int] = (0, 0)  # which of each trial's places the object has
    control_image: ImageId | None = None  # set if the control is made on another image


@dataclass(frozen=True, kw_only=True)
class PairedTest:
    """A test that a model failed, with the sizes by which it was judged."""

    words: str  # a sentence without its full stop, in which {} stands for the size of the effect
    reading: Reading
    pairs: Sequence[TrialPair]
    least: float  # the least effect that counts
    limit: float  # the effect that must be ruled out
    # Whether it counts only objects that are found in the first trial, as a test of losses does.
    of_found: bool = False

    def effect(self, outcomes: Sequence[Sequence[Outcome]]) -> Effect:
        """Return the effect that these outcomes, a pair for each of `pairs`, show."""
        values = self.values(outcomes)
        kept = values[:, 0] > 0 if self.of_found else np.ones(len(values), bool)
        images = [pair.image for pair, is_kept in zip(self.pairs, kept, strict=True) if is_kept]
        return paired_effect(values[kept, 0], values[kept, 1], images)

    def values(self, outcomes: Sequence[Sequence[Outcome]]) -> np.ndarray:
        """Return a row for each pair, with its reading under the edit and under the control."""
        rows = [
            [read_value(outcome, self.reading, pair.label) for outcome in both]
            for pair, both in zip(self.pairs, outcomes, strict=True)
        ]
        return np.reshape(rows, (-1, 2))


def write_tests(run: Path, check: str, tests: Iterable[PairedTest]) -> str:
    """Store a finding's tests in a run folder, and return the file's path within it."""
    arrays: dict[str, np.ndarray] = {}

    def edit_json(edit: Edit) -> Json:
        name = type(edit).__name__
        if not isinstance(edit, Paste):
            return {"edit": name, **_PLAIN_EDITS[name].dump_python(edit, mode="json")}
        key = digest(Paste(edit.pixels, (0, 0, 1, 1)))[:16]
        arrays[key] = edit.pixels
        return {"edit": name, "pixels": key, "into": edit.into, "spared": edit.spared}

    def trial_json(trial: Trial) -> Json:
        places = _PLACES.dump_python(trial.places, mode="json")
        return {"edits": list(map(edit_json, trial.edits)), "places": places, "key": trial.key}

    def pair_json(pair: TrialPair) -> Json:
        return vars(pair) | {side: trial_json(vars(pair)[side]) for side in ("treated", "control")}

    content = [vars(test) | {"pairs": list(map(pair_json, test.pairs))} for test in tests]
    name = f"{FOLDER}/{check}-{digest(ascii(content))[:12]}.npz"
    header = {"format": "detexplain tests", "version": _VERSION, "tests": content}
    write_archive(run / name, header, arrays)
    return name


def read_tests(run: Path, name: str) -> list[PairedTest]:
    """Read the tests that `write_tests` stored. Each trial keeps the key of its stored outcomes."""
    with read_archive(run / FOLDER / Path(name).name, "tests", _VERSION) as (header, stored):
        arrays = dict(stored)
        return [
            PairedTest(**test | {"pairs": [_pair(pair, arrays) for pair in test["pairs"]]})
            for test in header["tests"]
        ]


def _pair(content: Json, arrays: Mapping[str, np.ndarray]) -> TrialPair:
    """Rebuild a pair of trials from its stored form."""

    def edit(fields: Json) -> Edit:
        if fields["edit"] != Paste.__name__:
            return _PLAIN_EDITS[fields["edit"]].validate_python(fields)
        spared = tuple(map(tuple, fields["spared"]))
        return Paste(arrays[fields["pixels"]], tuple(fields["into"]), spared)

    def trial(fields: Json) -> Trial:
        rebuilt = Trial(
            tuple(map(edit, fields["edits"])), _PLACES.validate_python(fields["places"])
        )
        # JSON may turn 1 into 1.0, which would change the key that is worked out from the repr.
        vars(rebuilt)["key"] = fields["key"]
        return rebuilt

    trials: Json = {side: trial(content[side]) for side in ("treated", "control")}
    return TrialPair(**content | trials)
