import json
from dataclasses import FrozenInstanceError, fields, replace

import numpy as np
import pytest
from PIL import Image

import detexplain as dx
from detexplain.io.files import atomic_write
from detexplain.viz import overlay
from detexplain.viz.wording import sentence
from tests import toys


@pytest.fixture(scope="module")
def xor():
    def objectness(pixels):
        cells = toys.cell_means(pixels)
        return 0.1 + 0.8 * abs(cells[8] - cells[40])

    return dx.explain(
        toys.Scripted(objectness), toys.white(), box=(0, 0, 70, 70), label="thing", method="hsic"
    )[0]


def test_interactions_name_the_pair_and_its_place(xor):
    first, second = xor.interactions(top=2)
    assert first.cells == (8, 40)
    assert first.xyxy == ((10, 10, 20, 20), (50, 50, 60, 60))
    assert first.value > 20 * second.value
    assert xor.group_index([8, 40]) == pytest.approx(first.value + xor.cell_values[[8, 40]].sum())


def test_saving_keeps_every_field(xor, tmp_path):
    xor.save(tmp_path / "new" / "a.npz")
    loaded = dx.load_explanation(tmp_path / "new" / "a.npz")
    parts = {"sampling", "regions", "context", "hidden", "status"}
    for ours, theirs in [(xor, loaded), *((getattr(xor, p), getattr(loaded, p)) for p in parts)]:
        for name in {field.name for field in fields(ours)} - parts:
            assert type(getattr(theirs, name)) is type(getattr(ours, name)), name
            np.testing.assert_equal(getattr(theirs, name), getattr(ours, name))
    assert loaded._repr_png_() == xor._repr_png_()


def test_it_is_frozen(xor):
    with pytest.raises(FrozenInstanceError):
        xor.passes = 1
    with pytest.raises(ValueError, match="read-only"):
        xor.masks[0] = 0


def test_bad_files_are_named(xor, tmp_path):
    path = tmp_path / "a.npz"
    with pytest.raises(dx.InputError, match="No such file"):
        dx.load_explanation(path)
    xor.save(path)
    path.write_bytes(path.read_bytes()[:-200])
    with pytest.raises(dx.InputError, match="damaged"):
        dx.load_explanation(path)
    header = json.dumps({"format": "detexplain explanation", "version": 99}).encode()
    np.savez(path, header=np.frombuffer(header, np.uint8))
    with pytest.raises(dx.InputError, match=r"version 99.*Upgrade"):
        dx.load_explanation(path)


def test_a_pickle_is_never_loaded(tmp_path):
    class Marker:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    np.savez(tmp_path / "a.npz", header=np.array([Marker()]))
    with pytest.raises(dx.InputError, match="not a detexplain explanation"):
        dx.load_explanation(tmp_path / "a.npz")
    assert not (tmp_path / "ran").exists()


def test_the_figure_shows_a_label_as_text(xor, tmp_path):
    label = r"$\nope{$ <b>"
    figure = replace(xor, target=dx.Target(xor.target.xyxy, label)).plot(tmp_path / "a.png")
    assert figure.texts[0].get_text() == f"{label} (not detected)"
    assert "Parts that act together" in [axes.get_title() for axes in figure.axes]
    with Image.open(tmp_path / "a.png") as image:
        assert image.width > 1500


def test_a_letter_that_no_font_has_gets_a_note(xor):
    with pytest.warns(dx.Notice, match="No installed font"):
        figure = replace(xor, target=dx.Target(xor.target.xyxy, "\U00030edd")).plot()
    assert "No installed font" in figure.texts[2].get_text()


@pytest.mark.parametrize("shape", [(1, 70), (70, 1), (1, 1)])
def test_a_map_one_pixel_high_is_drawn(shape, tmp_path):
    box = (0, 0, *shape[::-1])
    [one] = dx.explain(
        toys.Scripted(np.mean, box), np.full((*shape, 3), 255, np.uint8), fill="black"
    )
    assert one.plot(tmp_path / "a.png").axes[0].images


@pytest.mark.parametrize(
    ("hot", "words"),
    [
        ([(32, 12, 38, 18, 3), (10, 30, 40, 40, 1)], "strongest at the top right of the box"),
        (
            [(60, 60, 66, 66, 3), (20, 20, 26, 26, 1)],
            "strongest outside the box, below and to the right",
        ),
        ([(8, 8, 42, 42, 1)], "spread over the box, with no clear peak"),
    ],
)
def test_the_sentence_names_the_peak_that_is_drawn(xor, hot, words):
    heat = np.zeros((70, 70), np.float32)
    for x0, y0, x1, y1, value in hot:
        heat[y0:y1, x0:x1] = value
    scene = replace(xor, heat=heat, target=dx.Target((10, 10, 40, 40), "cat")).scene()
    assert sentence(replace(scene, miss=None)) == f"The map is {words}."


@pytest.mark.parametrize("under_peak", [0, 128, 255])
def test_the_peak_is_the_most_colourful_place_on_any_photo(xor, under_peak):
    photo, heat = np.full((70, 70, 3), 255, np.uint8), np.zeros((70, 70), np.float32)
    photo[10:30, 10:30], photo[60:] = under_peak, 0
    heat[10:30, 10:30], heat[40:60, 40:60] = 1, 0.2
    scene = replace(replace(xor, heat=heat, preview=photo).scene(), suppressing=None)
    chroma = np.ptp(overlay.tinted(scene, np.array([0, 0, 70, 70.0]), 70), axis=2)
    assert chroma[20, 20] > chroma[50, 50] > chroma[5, 60] == 0


def test_a_failed_write_keeps_the_old_file(tmp_path):
    def write():
        with atomic_write(tmp_path / "a") as file:
            file.write(b"half")
            raise OSError(28, "No space left on device")

    (tmp_path / "a").write_text("old")
    with pytest.raises(dx.InputError, match="No space left"):
        write()
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
