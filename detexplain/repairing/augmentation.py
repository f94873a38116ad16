"""The augmentation that a model's limits, and its differences from the field, ask for."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from detexplain.findings.finding import Finding, names_in_words
from detexplain.findings.repairs import Augment
from detexplain.repairing.changes import DatasetChange
from detexplain.repairing.training import TrainingRecipe

_STEP_UP = 1.25  # the model was trained with its recipe's value, so that value is too little


@dataclass
class Augmentation:
    """What to train with: in words, and as the arguments that go into the command."""

    needed: list[str] = field(default_factory=list)  # for findings that are more than notes
    optional: list[str] = field(default_factory=list)
    arguments: dict[str, float] = field(default_factory=dict)

    def changes(self) -> Iterator[DatasetChange]:
        """Yield a sentence on what is needed, and one on what is optional."""
        for opening, words in (
            ("For its limits, train with", self.needed),
            ("If it will meet rarer conditions, add", self.optional),
        ):
            if words:
                text = f"{opening} {names_in_words(words, len(words))}."
                yield DatasetChange("augmentation", text, 0)

    def notes(self) -> list[str]:
        """Return a note on how to use Albumentations, if any of its transforms is named."""
        if not any(words.startswith("A.") for words in (*self.needed, *self.optional)):
            return []
        return [
            "The transforms that begin with A. are from Albumentations. The yolo command has no "
            "argument for them: in Python, give them to YOLO.train as augmentations=[...]."
        ]


def plan_augmentation(findings: Sequence[Finding], recipe: TrainingRecipe) -> Augmentation:
    """Return the augmentation for these findings, which must come with the most severe first."""
    plan = Augmentation()
    named = set()
    for finding in findings:
        strengths = finding.repair.strengths if isinstance(finding.repair, Augment) else {}
        is_needed = finding.severity != "note"
        for condition, strength in strengths.items():
            if argument := yolo_argument(condition, strength):
                name, value = argument
                most = 180 if name == "degrees" else 1
                value = max(value, min(round(_STEP_UP * recipe.value(name), 2), most))
                words = f"{name}={value}"
                if is_needed:
                    plan.arguments[name] = max(value, plan.arguments.get(name, 0))
            else:
                words = albumentations_transform(condition, strength, recipe.value("imgsz"))
            if condition not in named:
                named.add(condition)
                (plan.needed if is_needed else plan.optional).append(f"{words} ({condition})")
    return plan


def yolo_argument(condition: str, strength: float) -> tuple[str, float] | None:
    """Return the Ultralytics argument that reaches a condition's strength, if there is one."""
    gain = min(round(abs(strength / 100 - 1), 2), 0.9)  # these draw a factor from 1 - x to 1 + x
    arguments = {
        **dict.fromkeys(("dark", "bright"), ("hsv_v", gain)),
        **dict.fromkeys(("colourless", "vivid"), ("hsv_s", gain if strength else 1.0)),
        **dict.fromkeys(("small", "large"), ("scale", gain)),
        "turned": ("degrees", round(strength)),
        "off-centre": ("translate", round(0.003 * strength, 2)),
    }
    return arguments.get(condition)


def albumentations_transform(condition: str, strength: float, side: int) -> str:
    """Return the Albumentations transform for a condition. `side` is the training size."""
    share, change = strength / 100, abs(strength / 100 - 1)
    cast = min(change, 1) / 2
    return {
        "blurred": f"A.GaussianBlur(sigma_limit=(0.1, {max(share * side, 0.2):.2g}))",
        "noisy": f"A.GaussNoise(std_range=(0, {strength / 255:.2g}))",
        "compressed": f"A.ImageCompression(quality_range=({strength:.0f}, 100))",
        "hidden": (
            f"A.CoarseDropout(hole_height_range=(0.05, {share:.2g}), hole_width_range=(0.05, "
            f"{share:.2g}))"
        ),
        "contrast": (
            f"A.RandomBrightnessContrast(brightness_limit=0, contrast_limit={min(change, 0.9):.2g})"
        ),
        "resolution": f"A.Downscale(scale_range=({share:.2g}, 1))",
        "colour cast": (
            f"A.MultiplicativeNoise(multiplier=({1 - cast:.2g}, {1 + cast:.2g}), per_channel=True)"
        ),
    }[condition]
