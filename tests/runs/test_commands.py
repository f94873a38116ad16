"""Every command that a run prints gives back the settings that the run was made with."""

import html
import re
import shlex
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import detexplain as dx
from detexplain.cli import main
from detexplain.core.name_lists import parse_names, spell_names
from detexplain.runs.commands import command_flags
from detexplain.runs.settings import load_settings
from detexplain.runs.study import Study
from detexplain.studies.table import STUDIES
from tests import toys
from tests.studies.diagnose import blobs

pytestmark = pytest.mark.filterwarnings("ignore::detexplain.core.errors.Notice")
OF_THIS_MACHINE = {"workers", "ray", "shard", "batch_size", "engine", "device"}
TEXT = st.text("ab -'\"$;é", min_size=1, max_size=6).filter(lambda text: text == text.strip())
PATH, COUNT = TEXT.map(Path), st.integers(1, 99)
WORDS, SHARE = st.lists(TEXT, max_size=3).map(tuple), st.floats(0, 1)
VALUES = {
    **dict.fromkeys(("model", "split", "layout", "size", "resize", "channels", "levels"), TEXT),
    **dict.fromkeys(("fill", "budget"), TEXT),
    **dict.fromkeys(("images", "annotations", "cfg", "names", "backgrounds", "predictions"), PATH),
    **dict.fromkeys(("limit", "seed", "tiles", "max_detections", "explain", "top"), COUNT),
    **dict.fromkeys(("steps", "cap", "grid"), COUNT),
    **dict.fromkeys(("classes", "checks", "types", "trials", "methods", "metrics"), WORDS),
    "expect": WORDS,
    **dict.fromkeys(("threshold", "nms_iou"), SHARE),
    "class_map": st.dictionaries(TEXT, TEXT, max_size=2),
    "ids": st.sampled_from(["all", "odd", "even"]),
    "fail_on": st.sampled_from(["stop", "warn"]),
}


class Parsed(Exception):
    """Carries the settings out of a command before it runs."""


def settings_of(words, monkeypatch):
    def stop(study, settings):
        raise Parsed(settings)

    with monkeypatch.context() as patch:
        patch.setattr(Study, "prepare", stop)
        with pytest.raises(Parsed) as parsed:
            main(words)
    return parsed.value.args[0]


@pytest.mark.parametrize("study", STUDIES.values(), ids=lambda study: study.command)
@given(drawn=st.data())
def test_any_settings_come_back_from_their_words(study, monkeypatch, drawn):
    names = study.settings.flags().keys() - OF_THIS_MACHINE - {"truth"}
    required = {name for name in names if study.settings.model_fields[name].is_required()}
    optional = {name: VALUES[name] for name in sorted(names - required)}
    values = drawn.draw(
        st.fixed_dictionaries(dict.fromkeys(sorted(required), PATH), optional=optional)
    )
    settings = load_settings(study.settings, values)
    words = [word for words in command_flags(settings).values() for word in words]
    assert settings_of([study.command, *words], monkeypatch).model_dump() == settings.model_dump()


@given(st.lists(st.text("ab ,\"'", min_size=1).map("x{}".format), min_size=1))
def test_a_list_of_names_comes_back_from_its_word(names):
    assert "," in spell_names(names)
    assert list(parse_names(spell_names(names))) == names


def page_command(run):
    page = (run.path / "report.html").read_text("utf-8")
    section = re.search(r"To run it again</h2>.*?<code>(.*?)</code>", page, re.DOTALL)
    return shlex.split(html.unescape(re.sub("<.*?>", "", section[1])))[1:]


@pytest.mark.parametrize(
    ("job", "options"),
    [
        ("audit", {"checks": ["data"], "limit": 3, "backgrounds": "dataset/images"}),
        ("diagnose", {"explain": 1, "budget": 8, "trials": "nms", "ids": "odd", "seed": 3}),
        ("sweep", {"methods": ["hsic:budget=9"], "metrics": ["deletion"], "top": 1, "steps": 2}),
        ("diagnose", {"images": "dataset/images/1.png", "annotations": None, "explain": 0}),
    ],
)
def test_a_pages_command_gives_the_same_run(
    toy_weights, dataset, cli, tmp_path, monkeypatch, job, options
):
    monkeypatch.chdir(tmp_path)
    model = dx.load_model(toy_weights, names=["a, b", "c"], nms_iou=0.6)
    options = {"annotations": "dataset/coco.json", "images": "dataset/images"} | options
    if options["annotations"]:
        options["class_map"] = {"red": "a, b", "green": "c"}
    else:
        options["truth"] = [dx.Target(toys.cell_box(1, 1), "c")]
    run = getattr(dx, job)(model, **options, out="run", workers=1)
    assert cli(*page_command(run), "--out", "again", "--workers=1")[0] == 0
    again = dx.load_run("again")
    for summary in (run.summary, again.summary):
        for method in summary.get("methods", {}).values():
            del method["seconds_per_image"]
    assert again.summary == run.summary


def test_a_findings_command_keeps_every_other_setting(tmp_path, monkeypatch):
    inputs = blobs.write_dataset(tmp_path, blobs.mixed_scenes(14))
    model = blobs.detector(bgr=True)
    model.source = type(model.source)("blobs.onnx")
    options = {"limit": 12, "trials": "channels", "explain": 0, "class_map": {"red": "red"}}
    finding = dx.diagnose(model, **inputs, **options).summary["findings"][0]
    settings = settings_of(shlex.split(finding["command"])[1:], monkeypatch)
    assert (settings.channels, settings.out.name) == ("bgr", "run-tuned")
    assert {name: getattr(settings, name) for name in options} == options | {
        "trials": ("channels",)
    }
