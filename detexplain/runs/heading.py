"""Which model, settings and data a run's page is of."""

from detexplain.data.account import counted
from detexplain.io.archive import Json
from detexplain.report.commands import command_line
from detexplain.report.sections import Heading
from detexplain.report.terms import key_figures
from detexplain.runs.manifest import Manifest

_COMMANDS = {"diagnosis": "diagnose"}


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
    return Heading(title, facts, figures, _command(manifest))


def _command(manifest: Manifest) -> str | None:
    given = manifest.given
    if not given.model or manifest.model.is_predictions or not (given.annotations or given.images):
        return None
    places = {"annotations": given.annotations, "images": given.images, "split": given.split}
    places |= {"threshold": f"{manifest.threshold:g}", "out": given.out}
    request = manifest.requests[-1] if manifest.requests else {}
    chosen = {name: request.get(name) for name in ("ids", "limit")} | {
        "seed": manifest.settings.get("seed")
    }
    places |= {name: str(value) for name, value in chosen.items() if value and value != "all"}
    words = (word for name, value in places.items() if value for word in (f"--{name}", value))
    return command_line([_COMMANDS.get(manifest.kind, manifest.kind), *given.flags, *words])
