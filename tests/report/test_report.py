import csv
import json
import re
import shlex
import shutil
from types import SimpleNamespace
from urllib.request import urlopen

import numpy as np
import pytest
from PIL import Image

import detexplain as dx
from detexplain.report import commands, gallery
from tests import toys
from tests.report.pages import page_data
from tests.studies.diagnose import blobs, zoo

NAMES = ('</script><img src=x onerror="document.title=1">', "=\"'><b>{{7*7}}$x$")
# Follows every link, and gives its text, the gallery's own count and the number of tiles.
FOLLOW_LINKS = """async () => {
  const found = [];
  for (const link of document.querySelectorAll("a.boxes")) {
    if (link.hash !== location.hash) await new Promise((done) => {
      addEventListener("hashchange", done, { once: true });
      link.click();
    });
    const more = document.getElementById("more");
    while (!more.hidden) more.click();
    const status = document.getElementById("count").textContent;
    found.push([link.textContent, status, document.querySelectorAll(".tile").length]);
  }
  return found;
}"""


def check_counts(page, least):
    """Gives how many links led to a sample."""
    links, sampled = page.evaluate(FOLLOW_LINKS), 0
    assert len(links) >= least
    for text, status, tiles in links:
        total, *sample = (
            int(number.replace(",", "")) for number in re.findall(r"\d[\d,]*", status)
        )
        assert text == "See them" or int(text.replace(",", "")) == total
        assert tiles == (sample[0] if sample else total)
        assert tiles > 0
        sampled += bool(sample)
    return sampled


@pytest.fixture(scope="module")
def diagnosis(tmp_path_factory):
    """Its images are gone by the time that its report is written."""
    folder = tmp_path_factory.mktemp("zoo")
    inputs = zoo.write_zoo(folder, 15, NAMES)
    run = dx.diagnose(
        zoo.detector("flip", NAMES), **inputs, out=folder / "run", explain=3, budget=60, workers=1
    )
    shutil.rmtree(inputs["images"])
    return dx.load_run(run.path).write().path


def test_every_count_of_a_real_diagnosis_leads_to_its_boxes(
    visit, fastest, data, annotations, tmp_path
):
    run = dx.diagnose(
        fastest,
        images=data / "coco/val2017",
        annotations=annotations,
        out=tmp_path,
        limit=40,
        explain=1,
        trials="none",
        workers=1,
    )
    assert check_counts(visit(run.path), 100) == 0
    cards = page_data(run.path)["cards"].values()
    assert len(cards) >= sum(run.summary["errors_at_threshold"].values())
    for card in cards:  # each box, as far as it lies in the image, is wholly in its crop
        boxes = np.clip([xyxy for *_, xyxy in card["boxes"]], 0, np.tile(card["size"], 2))
        assert (boxes[:, :2] >= np.subtract(card["frame"][:2], 0.02)).all()
        assert (boxes[:, 2:] <= np.add(card["frame"][2:], 0.02)).all()


def test_a_large_run_states_its_sample_and_serves_every_link(
    visit, diagnosis, tmp_path, monkeypatch
):
    monkeypatch.setattr(gallery, "MAX_PICTURES", 30)
    run = dx.load_run(shutil.copytree(diagnosis, tmp_path / "run")).write()
    assert check_counts(visit(run.path), 10) > 0


def test_filters_survive_back_and_reload(visit, diagnosis):
    page = visit(diagnosis)

    def expect(count, kind):
        page.wait_for_function("n => document.querySelectorAll('.tile').length === n", arg=count)
        assert page.get_by_label("type").first.input_value() == kind

    expect(30, "")
    page.get_by_label("type").first.select_option("false alarm")
    expect(5, "false alarm")
    page.locator("#filters label", has_text="true class").locator("select").select_option(NAMES[0])
    expect(0, "false alarm")
    assert "Clear one" in page.inner_text("#count")
    page.go_back()
    expect(5, "false alarm")
    page.reload()
    expect(5, "false alarm")
    page.go_back()
    expect(30, "")


def test_it_works_by_keyboard(visit, diagnosis):
    page = visit(diagnosis)
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.locator("section", has_text="Confusions").locator("a.boxes").press("Enter")
    page.wait_for_function("() => document.activeElement.id === 'gallery'")
    page.locator("#clear").focus()
    for key in ("Tab", "Enter"):
        page.keyboard.press(key)
    dialog = page.locator("dialog[open]")
    assert dialog.locator("h2").inner_text() == f"{NAMES[0]} called {NAMES[1]} 0.80"
    assert "no edit" in dialog.locator("table").inner_text()
    for key in ("Tab", "Enter"):
        page.keyboard.press(key)
    dialog.get_by_text("Copied").wait_for()
    assert f"--versus={NAMES[0]}" in shlex.split(page.evaluate("navigator.clipboard.readText()"))
    page.keyboard.press("Escape")
    page.wait_for_function("() => !location.hash.includes('box=')")
    assert page.evaluate("document.activeElement.parentElement.className") == "tile"


def test_ticked_labels_are_saved_as_a_csv(visit, diagnosis):
    page = visit(diagnosis)
    page.locator("section", has_text="Labels to review").locator("a.boxes").first.click()
    page.locator(".tile input").nth(1).press("Space")
    with page.expect_download() as download:
        page.locator("#save").press("Enter")
    [row] = csv.DictReader(download.value.path().read_text().splitlines())
    assert (row["label"], row["true_label"], row["kind"]) == (
        f"'{NAMES[1]}",
        NAMES[0],
        "wrong class",
    )


def test_hostile_labels_stay_text_on_a_narrow_dark_page(visit, diagnosis):
    page = visit(diagnosis)
    page.set_viewport_size({"width": 380, "height": 700})
    page.emulate_media(color_scheme="dark")
    page.locator(".tile button").first.click()
    page.locator("dialog[open]").wait_for()
    assert (page.title(), page.locator("b").count()) == ("Diagnosis of detect", 0)
    assert page.evaluate(
        "[document.documentElement, detail].map(e => e.scrollWidth <= e.clientWidth)"
    ) == [True, True]
    assert (
        page.evaluate("getComputedStyle(document.documentElement).backgroundColor")
        == "rgb(17, 20, 24)"
    )
    assert "<b>" not in dx.load_run(diagnosis)._repr_html_()
    assert "Findings" in dx.load_run(diagnosis)._repr_html_()
    assert not any(
        card["warnings"] for card in page_data(diagnosis)["cards"].values() if not card["figures"]
    )


def test_a_small_box_in_a_large_photo_keeps_a_sharp_crop_and_notes_reach_the_page(tmp_path):
    image = blobs.scene(size=(4000, 3000))
    image[1000:1020, 1000:1020:2] = 255
    Image.fromarray(image).save(tmp_path / "a.png")
    model = dx.load_model(lambda images: [([], [], [])] * len(images), names=["red"])
    coco = {
        "images": [{"id": 1, "file_name": "a.png"}],
        "categories": [{"id": n, "name": n} for n in ("red", "elk")],
    }
    coco["annotations"] = [
        {"image_id": 1, "category_id": n, "bbox": [1000, 1000, 20, 20]} for n in ("red", "elk")
    ]
    (tmp_path / "a.json").write_text(json.dumps(coco))
    with pytest.warns(dx.Notice, match="no class for 'elk'"):
        run = dx.diagnose(
            model,
            images=tmp_path / "a.png",
            annotations=tmp_path / "a.json",
            out=tmp_path / "run",
            explain=0,
        )
    (tmp_path / "a.png").unlink()
    [card] = page_data(dx.load_run(run.path).write().path)["cards"].values()
    crop = np.asarray(Image.open(urlopen(card["crop"])).convert("L"))
    assert crop[80, 40:130].std() > 30  # the stripes
    assert "no class for" in run.summary["notes"][0]
    assert "no class for" in (run.path / "report.html").read_text()


def test_a_sweep_names_its_winner_and_shows_maps_side_by_side(visit, toy, tmp_path, cli):
    dataset = toys.write_dataset(tmp_path, 6)
    run = dx.sweep(
        toy,
        **dataset,
        out=tmp_path / "run",
        methods=["hsic-search"],
        budget=60,
        metrics=["deletion"],
        workers=1,
    )
    page, [winner] = visit(run.path), run.summary["winners"]
    assert winner["difference"] == run.compare(winner["best"], winner["second"], "deletion")
    assert f"{winner['difference']['mean']:+.3f}" in page.inner_text(".findings section")
    assert "top pixels are hidden" in page.inner_text("main")
    assert page.locator("#featured figcaption").all_inner_texts() == ["hsic-search", "box-prior"]
    check_counts(page, 2)

    command = shlex.split(page.locator("#featured code").first.text_content())
    again = json.loads(cli(*command[1:], "--out", tmp_path / "again", "--json")[1])[0]
    assert np.array_equal(
        dx.load_explanation(again["explanation"]).heat, run.explanations(1)["hsic-search"][0].heat
    )
    assert "keeps it" in visit(tmp_path / "again").inner_text("#featured")


def test_a_comparisons_counts_lead_to_its_boxes(visit, tmp_path):
    inputs = blobs.write_dataset(tmp_path, blobs.mixed_scenes(6))
    models = blobs.detector(), blobs.detector(least=20, twice=True)
    runs = [
        dx.diagnose(model, **inputs | {"out": tmp_path / name}, explain=0)
        for name, model in zip("ab", models, strict=True)
    ]
    page = visit(dx.compare(*runs, out=tmp_path / "c", explain=1, models=models).path)
    assert [text[:2] for text in page.locator("#featured figcaption").all_inner_texts()] == [
        "A:",
        "B:",
    ]
    check_counts(page, 6)


def test_a_command_keeps_a_name_that_looks_like_a_flag_and_suits_windows(monkeypatch):
    assert (
        commands.explain_command("-rf.jpg", [], label="-x")
        == "detexplain explain ./-rf.jpg --label=-x"
    )
    monkeypatch.setattr(commands, "os", SimpleNamespace(name="nt"))
    assert commands.explain_command("my cat.jpg", []) == 'detexplain explain "my cat.jpg"'


def test_a_folder_of_saved_explanations_with_one_damaged(cli, toy, tmp_path):
    assert cli("report", tmp_path)[0] == 2
    dx.explain(toy, toys.squares((1, 1, "red")), budget=20)[0].save(tmp_path / "a.npz")
    (tmp_path / "b.npz").write_text("damaged")
    code, _, error = cli("report", tmp_path)
    assert (code, len(page_data(tmp_path)["cards"])) == (0, 1)
    assert "b.npz is damaged" in error


def test_even_noise_fits_its_share_of_the_page():
    noise = np.random.default_rng(0).integers(0, 256, (480, 640, 3), np.uint8)
    assert (
        len(gallery.encode(noise, 640, 28_000))
        < 28_000 * 4 / 3 + 30
        < len(gallery.encode(noise, 640, 10**6))
    )
