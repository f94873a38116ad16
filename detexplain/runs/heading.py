"""The heading of a run's report: its model, settings, data and key figures."""

from detexplain.data.account import counted
from detexplain.evaluation.overview import Overview
from detexplain.report.sections import Heading
from detexplain.report.terms import key_figures
from detexplain.runs.commands import run_command
from detexplain.runs.manifest import Manifest
from detexplain.runs.summary import RunFacts


def run_heading(
    title: str, manifest: Manifest, facts: RunFacts, overview: Overview | None
) -> Heading:
    """Build a report's heading from the run's manifest and summary."""
    given = manifest.given
    model = manifest.model
    name = "stored predictions" if model.is_predictions else given.model or model.name
    details = manifest.details.get("model")
    settings = [] if details in (None, "custom") or model.is_predictions else [details]
    if option_words := given.flags[2:]:  # the first two words are --model and its value
        settings.append(" ".join(option_words))
    if not model.is_classifier:
        settings.append(f"threshold {manifest.threshold:g}")
    data = [given.annotations or given.images, counted(facts.images, "image")]
    if overview and overview.objects:
        data.append(counted(overview.objects, "object"))
    if facts.dataset and facts.dataset.split:
        data.append(f"split {facts.dataset.split}")
    shown = {"Model": name, "Settings": ", ".join(settings), "Data": ", ".join(filter(None, data))}
    # A score from a single image would mean nothing, so none is shown.
    figures = key_figures(overview, model.is_classifier) if overview and facts.images > 1 else []
    return Heading(title, shown, figures, run_command(manifest))
