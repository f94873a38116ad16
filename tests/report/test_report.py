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
from detexplain.report import commands, embedding
from detexplain.report.requested import write_explanations_report
from tests import toys
from tests.report.browsers import BROKEN_TEXT, open_tab
from tests.report.pages import page_data
from tests.studies.diagnose import blobs, zoo

NAMES = ('</script><img src=x onerror="document.title=1">', "=\"'><b>{{7*7}}$x$")
# Follows every link, and gives its text, the gallery's own count and the number of tiles.
FOLLOW_LINKS = """async () => {
  const found = [], settled = () => new Promise((done) => setTimeout(done));
  for (const link of document.querySelectorAll("a.boxes")) {
    if (link.hash !== location.hash) await new Promise((done) => {
      addEventListener("hashchange", done, { once: true });
      link.click();
    });
    const more = document.getElementById("more");
    for (await settled(); !more.hidden; await settled()) more.click();
    const status = document.getElementById("count").textContent;
    found.push([link.textContent, status, document.querySelectorAll("#tiles .tile").length]);
  }
  return found;
}"""


def check_counts(page, least):
    """Gives how many links led to a sample."""
    links, sampled = page.evaluate(FOLLOW_LINKS), 0
    assert len(links) >= least
    for text, status, tiles in links:
        total, *sample = (int(n.replace(",", "")) for n in re.findall(r"\d[\d,]*", status))
        assert int(text.removeprefix("See all ").replace(",", "")) == total
        assert tiles == (sample[0] if sample else total)
        assert tiles > 0
        sampled += bool(sample)
    return sampled


def check_first_screen(page, words):
    """Its main finding and a picture are in view, with no scrolling."""
    for part in (page.get_by_text(words).first, page.locator(".strip img").first.locator("..")):
        place = part.bounding_box()
        assert 0 < place["y"] < place["y"] + place["height"] < 800


def check_text_is_whole(page):
    for width in (1280, 380):
        page.set_viewport_size({"width": width, "height": 800})
        for name in page.locator("#tabs a").all_inner_texts():
            assert open_tab(page, name).evaluate(BROKEN_TEXT) == []
        open_tab(page, "Findings").locator(".strip button").first.click()
        page.locator("#stage img").first.wait_for()
        assert page.evaluate(BROKEN_TEXT) == []
        page.keyboard.press("Escape")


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
    check_first_screen(page := visit(run.path), run.summary["findings"][0]["text"])
    check_text_is_whole(page)
    assert check_counts(page, 100) == 0
    cards = page_data(run.path)["cards"].values()
    assert len(cards) >= sum(run.summary["errors_at_threshold"].values())
    for card in cards:  # each box, as far as it lies in the image, is wholly in its crop
        boxes = np.clip([xyxy for *_, xyxy in card["boxes"]], 0, np.tile(card["size"], 2))
        assert (boxes[:, :2] >= np.subtract(card["frame"][:2], 0.02)).all()
        assert (boxes[:, 2:] <= np.add(card["frame"][2:], 0.02)).all()


def test_a_large_run_states_its_sample_and_serves_every_link(
    visit, diagnosis, tmp_path, monkeypatch
):
    monkeypatch.setattr(embedding, "MAX_CARDS", 20)
    run = dx.load_run(shutil.copytree(diagnosis, tmp_path / "run")).write()
    assert check_counts(visit(run.path), 10) > 0


def test_filters_survive_back_and_reload(visit, diagnosis):
    page = open_tab(visit(diagnosis), "Boxes")

    def expect(count, kind):
        page.wait_for_function("n => tiles.children.length === n", arg=count)
        assert page.locator("select[name=type]").input_value() == kind

    expect(30, "")
    page.locator("select[name=type]").select_option("false alarm")
    expect(5, "false alarm")
    assert page.locator("select[name='true class']").is_hidden()  # no false alarm has one
    page.locator("#least").fill("0.99")
    page.locator("#least").press("Enter")
    expect(0, "false alarm")
    assert "Clear one" in page.inner_text("#count")
    page.go_back()
    expect(5, "false alarm")
    page.reload()
    expect(5, "false alarm")
    page.locator("#tiles button").first.click()
    page.locator("#next").click()
    page.locator("#close").click()
    page.wait_for_function("() => !location.hash.includes('box=')")
    expect(5, "false alarm")
    page.go_back()  # undoes the filter, and opens no box again
    expect(30, "")
    assert page.locator("dialog[open]").count() == 0


def test_the_viewer_makes_the_evidence_largest_and_labels_its_boxes(visit, tmp_path):
    red, sticker = ((20, 20, 80, 80), "red"), ((160, 120, 170, 130), "sticker")
    inputs = blobs.write_dataset(tmp_path, [[red, sticker]], [[red]])
    page = open_tab(visit(dx.diagnose(blobs.detector(), **inputs, trials="none").path), "Boxes")
    page.locator(".tile", has_text="confirmed cause").click()
    before, after = page.locator("#stage figure").all()
    assert (before.locator("figcaption").inner_text(), after.inner_text()[:5]) == (
        "Before",
        "After",
    )
    assert before.locator(".tag").all_inner_texts() == ["label: red", "blue 0.90", "the region"]
    assert after.locator(".tag").all_inner_texts() == ["label: red", "red 0.90", "hidden"]
    assert after.bounding_box()["width"] > 400
    place, box = page.locator("#next").bounding_box(), before.locator(".box").first
    first = box.bounding_box()
    page.mouse.move(first["x"], first["y"])
    page.mouse.wheel(0, -100)
    page.wait_for_function(
        "w => stage.querySelector('.box').offsetWidth > 1.1 * w", arg=first["width"]
    )
    page.mouse.down()
    page.mouse.move(first["x"] + 40, first["y"])
    page.mouse.up()
    assert box.bounding_box()["x"] == pytest.approx(first["x"] + 40, abs=3)
    page.locator("#views button", has_text="Map").first.click()
    assert page.locator("#stage .scale").is_visible()
    assert page.locator("#next").bounding_box() == place


def test_it_works_by_keyboard(visit, diagnosis):
    page = visit(diagnosis)
    page.locator("#tabs").get_by_text("Classes").press("Enter")
    page.locator("section", has_text="Confusions").locator("a.boxes").press("Enter")
    page.wait_for_function("() => document.activeElement.dataset.tab === 'Boxes'")
    page.locator("#clear").focus()
    for key in ("Tab", "Enter"):
        page.keyboard.press(key)
    dialog = page.locator("dialog[open]")
    assert dialog.locator("h2").inner_text() == f"{NAMES[0]} called {NAMES[1]} 0.80"
    assert f"--versus={NAMES[0]}" in shlex.split(dialog.locator("code").inner_text())
    width, address = dialog.locator(".box").first.bounding_box()["width"], page.url
    page.keyboard.press("+")
    assert dialog.locator(".box").first.bounding_box()["width"] == pytest.approx(1.3 * width, abs=1)
    page.keyboard.press("v")
    assert dialog.locator("#views [aria-pressed=true]").inner_text() == "Photo"
    page.keyboard.press("ArrowRight")
    page.wait_for_function("old => location.href !== old", arg=address)
    page.keyboard.press("Escape")
    page.wait_for_function("() => !location.hash.includes('box=')")
    assert page.evaluate("document.activeElement.parentElement.className") == "tile"


def test_ticked_labels_are_kept_and_saved_as_a_csv(visit, diagnosis):
    page = open_tab(visit(diagnosis), "Data")
    page.locator("section", has_text="Labels to review").locator("a.boxes").first.click()
    page.locator("#tiles button").nth(1).click()
    page.locator("#about input").wait_for()
    page.keyboard.press("x")
    page = open_tab(visit(diagnosis), "Boxes")
    page.locator("select[name=show]").select_option("labels to review")
    with page.expect_download() as download:
        page.locator("#save").press("Enter")
    [row] = csv.DictReader(download.value.path().read_text().splitlines())
    assert (row["label"], row["true_label"]) == (f"'{NAMES[1]}", NAMES[0])


def test_hostile_labels_stay_text_on_a_narrow_dark_page(visit, diagnosis):
    page = visit(diagnosis)
    page.emulate_media(color_scheme="dark")
    check_text_is_whole(page)
    assert "<span" not in page.text_content("main")
    assert (page.title(), page.locator("b").count()) == ("Diagnosis of detect", 0)
    ground = page.evaluate("getComputedStyle(document.documentElement).backgroundColor")
    assert ground == "rgb(17, 20, 24)"
    assert "<b>" not in dx.load_run(diagnosis)._repr_html_()
    assert "Findings" in dx.load_run(diagnosis)._repr_html_()
    cards = page_data(diagnosis)["cards"].values()
    assert not any("warnings" in card for card in cards if "figures" not in card)


def test_a_duplicate_shows_the_better_box_and_the_curve_agrees_with_ap(tmp_path):
    inputs = blobs.write_dataset(tmp_path, blobs.mixed_scenes(6))

    def twice(images):
        found = map(blobs.detector(least=20).detect, images)
        return [
            ([*f.xyxy, *(f.xyxy + 1)], [*(0.9 * f.class_vectors), *(0.6 * f.class_vectors)])
            for f in found
        ]

    run = dx.diagnose(dx.load_model(twice, names=blobs.NAMES, nms_iou=1), **inputs, explain=0)
    cards = [card for card in page_data(run.path)["cards"].values() if "duplicate" in card["title"]]
    assert {card["boxes"][-1][1].partition(",")[0] for card in cards} == {"the better box"}
    for row in run.summary["per_class"]:
        assert np.mean(row["precision_by_recall"]) == pytest.approx(row["ap50"], abs=0.02)


def test_an_audits_pictures_lead_and_open_large(visit, stamp_audit):
    check_first_screen(page := visit(stamp_audit.path), stamp_audit.summary["findings"][0]["text"])
    page.locator(".strip button").first.press("Enter")
    first = page.inner_text("#viewer-title")
    page.keyboard.press("ArrowRight")
    assert page.inner_text("#viewer-title") != first
    page.keyboard.press("Escape")
    check_text_is_whole(page)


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
    check_first_screen(page, f"by {-winner['difference']['mean']:.3f}")
    assert "top pixels are hidden" in open_tab(page, "Curves").inner_text("main")
    open_tab(page, "Findings").locator(".strip button").first.click()
    assert page.locator("#stage figcaption").all_inner_texts() == ["hsic-search", "box-prior"]
    command = shlex.split(page.locator("#about code").first.text_content())
    page.keyboard.press("Escape")
    check_counts(page, 2)

    again = json.loads(cli(*command[1:], "--out", tmp_path / "again", "--json")[1])[0]
    assert np.array_equal(
        dx.load_explanation(again["explanation"]).heat, run.explanations(1)["hsic-search"][0].heat
    )
    check_first_screen(page := visit(tmp_path / "again"), again["facts"][0])
    check_text_is_whole(page)


def test_a_comparisons_counts_lead_to_its_boxes(visit, tmp_path):
    inputs = blobs.write_dataset(tmp_path, blobs.mixed_scenes(6))
    models = blobs.detector(), blobs.detector(least=20, twice=True)
    runs = [
        dx.diagnose(model, **inputs | {"out": tmp_path / name}, explain=0)
        for name, model in zip("ab", models, strict=True)
    ]
    page = visit(dx.compare(*runs, out=tmp_path / "c", explain=1, models=models).path)
    check_first_screen(page, "A is the model")
    check_text_is_whole(page)
    open_tab(page, "Boxes").locator("#tiles button").first.click()
    page.locator("#views").get_by_text("A and B").click()
    a, b = page.locator("#stage figure").all()
    assert (a.inner_text()[:2], b.inner_text()[:2]) == ("A:", "B:")
    assert (a.locator(".box.predicted").count(), b.locator(".box.predicted").count()) == (1, 0)
    page.keyboard.press("Escape")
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
        len(embedding.encode(noise, 640, 28_000))
        < 28_000 * 4 / 3 + 30
        < len(embedding.encode(noise, 640, 10**6))
    )


def test_ticks_agree_between_tabs_and_survive_a_renamed_folder(visit, diagnosis, tmp_path):
    def review(folder):
        page = open_tab(visit(folder), "Boxes")
        page.locator("select[name=show]").select_option("labels to review")
        return page

    first, second = review(diagnosis), review(diagnosis)
    first.locator("#tiles input").nth(0).check()
    second.locator("#ticked", has_text="1").wait_for()
    second.locator("#tiles input").nth(1).check()
    second.locator("#tiles input").nth(0).uncheck()
    renamed = dx.load_run(shutil.copytree(diagnosis, tmp_path / "renamed")).write().path
    for page in (first, review(renamed)):
        page.wait_for_function("() => !tiles.querySelector('input').checked")
        assert page.locator("#tiles input").nth(1).is_checked()
        assert page.inner_text("#ticked") == "1"


def test_each_map_of_a_diagnosis_has_a_command_that_makes_it_again(
    cli, data, annotations, tmp_path
):
    options = {"images": data / "coco/val2017", "annotations": annotations, "limit": 12, "seed": 2}
    options |= {"size": 160, "explain": 5, "budget": 60, "trials": "none", "workers": 1}
    run = dx.diagnose(data / "models/yolo-fastest-1.1", out=tmp_path / "run", **options)
    stored = [
        explanation.heat
        for case in run.cases
        for maps in run.explanations(case["image"]).values()
        for explanation in maps
    ]
    cards = page_data(run.path)["cards"].values()
    printed = {f["command"] for card in cards for f in card.get("figures", ()) if f["command"]}
    assert len(printed) == len(run.cases)
    assert any("--versus" in command for command in printed)
    assert any(command.count("--box") == 2 for command in printed)
    for command in printed:
        for result in json.loads(
            cli(*shlex.split(command)[1:], "--out", tmp_path / "again", "--json")[1]
        ):
            heat = dx.load_explanation(result["explanation"]).heat
            assert any(np.array_equal(heat, other) for other in stored), command


def test_hidden_surroundings_are_grey_in_the_whole_photo(toy, tmp_path):
    image = toys.squares((1, 1, "red"))
    dx.explain(toy, image, top=1)[0].save(tmp_path / "a.npz")
    [card] = page_data(write_explanations_report(tmp_path).parent)["cards"].values()
    [figure] = [f for f in card["figures"] if f["title"] == "Surroundings hidden"]
    backdrop = np.asarray(Image.open(urlopen(figure["backdrop"])))
    assert np.abs(backdrop[-20:, -20:] - 128.0).max() < 4
    assert np.abs(image[-20:, -20:] - 128.0).max() > 40
