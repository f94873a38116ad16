"""Which model, settings and data a run's page is of."""

from detexplain.data.account import counted
from detexplain.io.archive import Json
from detexplain.report.sections import Heading
from detexplain.report.terms import key_figures
from detexplain.runs.commands import run_command
from detexplain.runs.manifest import Manifest


def run_heading(title: str, manifest: Manifest, summary: Json) -> Heading:
    given, model = manifest.given, manifest.model
    name = "stored predictions" if model.is_predictions else given.model or model.name
    details = manifest.details.get("model")
    settings = [] if details in (None, "custom") or model.is_predictions else [details]
    settings += [" ".join(given.flags[2:])] * bool(given.flags[2:])
    settings += [f"threshold {manifest.threshold:g}"] * (not model.is_classifier)
    data = [given.annotations or given.images, counted(summary["images"], "image")]
    data.append(summary.get("objects") and counted(summary["objects"], "object"))
    if split := summary.get("dataset", {}).get("split"):
        data.append(f"split {split}")
    facts = {"Model": name, "Settings": ", ".join(settings), "Data": ", ".join(filter(None, data))}
    figures = key_figures(summary) if "ap50_interval" in summary else []
    return Heading(title, facts, figures, run_command(manifest))
