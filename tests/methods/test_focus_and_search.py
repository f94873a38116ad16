from functools import partial

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import spearmanr

import detexplain as dx
from detexplain.core.boxes import corners, iou
from detexplain.core.frame import stretch
from detexplain.io.images import read_image
from detexplain.methods.focus import own_cells
from detexplain.methods.hsic import NOISE
from detexplain.metrics.curves import pixel_ranks
from detexplain.perturb.box_cells import box_partition
from detexplain.perturb.fills import FILLS, MAP_FILLS
from detexplain.viz.wording import facts
from scripts.benchmarks.random_weights import write_random_weights
from tests import toys
from tests.runs.common import Watched

OURS = pytest.mark.parametrize("method", ["hsic-parts", "hsic-focus", "hsic-search"])
search = partial(dx.explain, method="hsic-search")
BOX, IMAGE = (20, 20, 60, 60), toys.white(160)


def patch(pixels, x0, y0, x1, y1):
    return pixels[y0:y1, x0:x1].mean()


@OURS
def test_a_cue_outside_the_box_is_found(method):
    cue = (124, 124, 136, 136)
    model = toys.Scripted(lambda x: patch(x, *BOX) * (0.2 + 0.8 * patch(x, *cue)), BOX)
    [one] = dx.explain(model, IMAGE, method=method)
    context = one.saliency.copy()
    context[15:65, 15:65] = 0
    y, x = np.argwhere(context >= 0.98 * context.max()).mean(axis=0)
    assert toys.inside((x, y), (120, 120, 140, 140))
    assert patch(context, *cue) > 10 * np.median(context)


@pytest.mark.parametrize("seed", range(3))
def test_search_ranks_context_that_suppresses_the_detection_last(seed):
    """Nearness alone would rank it early, since it lies beside the box."""
    rival = (82, 42, 118, 78)
    model = toys.Scripted(lambda x: patch(x, *BOX) * (1 - 0.3 * patch(x, *rival)), BOX)
    [one] = search(model, IMAGE, seed=seed)
    assert patch(pixel_ranks(one.heat), *rival) > 0.9 * one.heat.size


def test_search_leaves_no_hole_in_the_box_for_a_gain_from_the_fill():
    hole = (36, 36, 44, 44)
    model = toys.Scripted(lambda x: patch(x, *BOX) * (1 - 0.3 * patch(x, *hole)), BOX)
    [one] = search(model, IMAGE)
    ranks = pixel_ranks(one.heat)
    # After the rest of the box, and before far context.
    assert 40 * 40 - 8 * 8 < patch(ranks, *hole) < 0.4 * ranks.size


@OURS
@pytest.mark.parametrize("cells", ["grid", "superpixels"])
def test_the_part_of_a_small_box_that_matters_is_found(method, cells):
    model = toys.Scripted(lambda x: patch(x, 100, 50, 104, 54), (90, 40, 106, 56))
    [one] = dx.explain(model, IMAGE, method=method, cells=cells)
    assert toys.inside(toys.peak(one), (98, 48, 105, 55))


@OURS
@pytest.mark.parametrize(
    "box",
    [
        (80, 80, 80.5, 81.5),
        (-30, 150, 20, 200),
        (0, 0, 160, 160),
        (159, 0, 300, 160),
        (0, 70, 160, 73),
    ],
)
def test_tiny_edge_thin_and_whole_image_boxes(method, box):
    x0, y0, x1, y1 = np.clip(np.add(np.floor(box), [0, 0, 1, 1]), 0, 160).astype(int)
    model = toys.Scripted(lambda x: patch(x, x0, y0, x1, y1), box)
    [one] = dx.explain(model, IMAGE, method=method, budget=120)
    assert np.isfinite(one.heat).all()
    assert toys.inside(toys.peak(one), np.add(box, [-6, -6, 6, 6]))


def test_thirty_boxes_share_one_set_of_passes(toy, tmp_path):
    placed = [(column, row, "red") for column in range(6) for row in range(5)]
    model = Watched(toy, tmp_path)
    maps = dx.explain(model, toys.squares(*placed), method="hsic-focus", top=30)
    assert model.passes == 256 + 1  # one more is on the image as it is
    assert [one.passes for one in maps] == [256] * 30
    assert sum(toys.inside(toys.peak(one), one.target.xyxy) for one in maps) >= 28


@given(st.integers(0, 1000), st.integers(1, 30))
def test_overlapping_boxes_keep_fine_cells_and_the_smallest_is_on_top(seed, count):
    rng = np.random.default_rng(seed)
    boxes = corners(rng.uniform(30, 130, (count, 2)), rng.uniform(25, 120, (count, 2)))
    boxes[0] = 70, 70, 90, 90
    partition = box_partition(stretch(IMAGE, (160, 160)), boxes, 5, "grid")
    assert partition.areas.min() > 0
    assert own_cells(boxes[0], partition).sum() >= 20
    assert np.mean(partition.areas < 6) < 0.1  # slivers are merged


def test_a_ring_gives_the_surroundings_of_a_box_cells_of_a_middle_size():
    partition = box_partition(
        stretch(IMAGE, (160, 160)), np.array([[70, 70, 90, 90.0]]), 5, "grid", rings=True
    )
    on_box, beside, far = (partition.areas[partition.labels[80, x]] for x in (80, 95, 150))
    assert 3 * on_box < beside < far / 3


@given(st.integers(10, 500), st.integers(2, 8))
def test_a_search_never_exceeds_its_budget(budget, grid):
    rng = np.random.default_rng(budget)
    model = toys.Scripted(lambda x: rng.random(), (5, 5, 40, 30))
    [one] = search(model, toys.white(48), targets=[(model.box, "thing")], budget=budget, grid=grid)
    assert one.method == "hsic-search"
    assert budget >= one.passes == model.passes - 1  # one more is on the image as it is


@pytest.mark.parametrize("side", [1, 2, 5])
@pytest.mark.parametrize("hidden_score", [0, 1])
def test_search_takes_an_image_of_one_cell(side, hidden_score):
    box = (0, 0, side, side)
    model = toys.Scripted(lambda x: abs(x.mean() - hidden_score), box)
    [one] = dx.explain(model, toys.white(side), targets=[(box, "thing")])
    assert np.isfinite(one.heat).all()


def test_boxes_share_passes_and_batches(toy_weights, tmp_path, monkeypatch):
    placed = [(column, 2, "red") for column in (0, 2, 4, 6)] + [(3, 5, "green")]
    model, batches = Watched(dx.load_model(toy_weights), tmp_path), []
    image, propose = toys.squares(*placed), model.propose
    targets = model.detect(image)
    model.propose = lambda batch: batches.append(len(batch)) or propose(batch)
    monkeypatch.setattr(Watched, "batch_size", 1000)
    maps = search(model, image, targets=targets, fill="black")  # it takes grey for a square
    assert sum(batches) <= 900
    assert len(batches) < sum(batches) / 6
    assert all(toys.inside(toys.peak(one), one.target.xyxy) and one.ends for one in maps)


def test_a_region_that_only_black_makes_work_is_not_reported():
    """Any black on one spot ends this detection, as black patches confuse real models."""
    model = toys.Scripted(lambda x: 0.9 * (x[38:42, 38:42].min() > 0.1), BOX)
    [usual], [black] = (dx.explain(model, IMAGE, fill=fill) for fill in (None, "black"))
    assert (usual.ends, black.ends.area < 0.01) == (None, True)
    assert "tested with black only" in " ".join(facts(black.scene()))


def test_where_no_small_region_ends_it_that_is_said():
    model = toys.Scripted(lambda x: 0.5 + 0.4 * patch(x, *BOX), BOX)
    assert "no small region ends it" in facts(dx.explain(model, IMAGE)[0].scene())[-1]


@pytest.mark.parametrize("threshold", [0, 0.6])
def test_a_threshold_is_honoured_for_a_typed_box(threshold):
    model = toys.Scripted(lambda x: patch(x, *BOX), BOX)
    [one] = dx.explain(model, IMAGE, box=BOX, label="thing", threshold=threshold, fill="black")
    assert one.threshold == threshold
    assert one.ends.confidence <= threshold < one.keeps.confidence


def test_one_box_under_two_labels_gets_each_labels_own_evidence():
    def two_labels(images):
        scores = (
            [[0.9 * patch(x, 20, 20, 40, 60), 0.8 * patch(x, 40, 20, 60, 60)]] for x in images / 255
        )
        return [([BOX], one) for one in scores]

    model = dx.load_model(two_labels, names=["left", "right"])
    left, right = dx.explain(model, toys.white(80))
    assert toys.peak(left)[0] < 40 <= toys.peak(right)[0]
    assert (
        "another label too"
        in dx.explain(model, toys.white(80), method="hsic", budget=50)[0].warnings[-1]
    )


def test_a_box_under_one_model_pixel_is_told_so(toy):
    [one] = dx.explain(
        toy, np.zeros((3000, 4000, 3), np.uint8), box=(50, 50, 60, 60), label="red", budget=30
    )
    assert ["under one pixel" in warning for warning in one.warnings] == [True]
    assert one.closeup.shape[0] > 40


def test_search_finds_an_order_where_every_random_mask_erases_the_detection():
    model = toys.Scripted(lambda x: float(patch(x, 20, 20, 60, 50) == 1), BOX)
    [one] = search(model, IMAGE, fill="black")
    assert not one.scores.any()
    assert patch(one.saliency, 20, 20, 60, 44) > patch(one.saliency, 20, 56, 60, 60)
    assert one.ends.area < 0.002
    assert NOISE not in one.warnings


@pytest.mark.parametrize("method", ["hsic-parts", "hsic-search"])
def test_both_regions_hold_when_the_real_detector_runs_again(fastest, photo, tmp_path, method):
    image = cv2.resize(read_image(photo(214753)), (320, 320))
    dx.explain(fastest, image, top=1, method=method)[0].save(tmp_path / "a.npz")
    one = dx.load_explanation(tmp_path / "a.npz")

    def confidences(shown, fills):
        for fill in fills:
            found = fastest.detect(
                np.where(shown[..., None], image, FILLS[fill](image)), threshold=0.005
            )
            near = iou(np.array([one.target.xyxy]), found.xyxy)[0] >= 0.5
            yield found.confidence[near & np.equal(found.labels, one.target.label)].max(initial=0)

    assert min(confidences(one.keeps.mask, MAP_FILLS)) == pytest.approx(
        one.keeps.confidence, abs=1e-4
    )
    assert max(confidences(~one.ends.mask, MAP_FILLS)) == pytest.approx(
        one.ends.confidence, abs=1e-4
    )
    assert max(confidences(~one.ends.mask, FILLS)) <= 0.3 < min(confidences(one.keeps.mask, FILLS))
    assert max(one.keeps.area, one.ends.area) < 0.1


@OURS
def test_the_map_changes_with_the_weights(data, fastest, photo, tmp_path, method):
    """Ranks are compared inside the box, where a prior from the box alone would agree fully."""
    folder = data / "models" / "yolo-fastest-1.1"
    cfg = folder / "yolo-fastest-1.1.cfg"
    random = dx.load_model(
        write_random_weights(cfg, tmp_path / "a.weights"), cfg=cfg, names=fastest.labels
    )
    targets = fastest.detect(photo(214753))[:2]
    trained, again, untrained = (
        dx.explain(model, photo(214753), targets=targets, method=method, seed=seed)
        for model, seed in ((fastest, 0), (fastest, 1), (random, 1))
    )

    def inside(one):
        x0, y0, x1, y1 = map(int, one.target.xyxy)
        return one.saliency[y0:y1, x0:x1].ravel()

    def agreement(others):
        return np.mean(
            [spearmanr(inside(a), inside(b))[0] for a, b in zip(trained, others, strict=True)]
        )

    assert agreement(untrained) < min(0.4, agreement(again) - 0.2)


@pytest.mark.parametrize("method", [None, "hsic", "drise", "kernelshap"])
def test_versus_gives_each_class_its_own_sign(method):
    def two_classes(images):
        scores = [[[patch(x, 20, 20, 40, 60), patch(x, 40, 20, 60, 60)]] for x in images / 255]
        return [([BOX], np.multiply(one, [0.9, 0.6])) for one in scores]

    model = dx.load_model(two_classes, names=["left", "right"])
    [one] = dx.explain(model, toys.white(80), top=1, versus="RIGHT", method=method, budget=300)
    assert (one.target.versus, one.score) == ("right", pytest.approx(0.3))
    assert patch(one.saliency, 22, 25, 36, 55) > 0 > patch(one.saliency, 44, 25, 58, 55)
    with pytest.raises(dx.InputError, match="needs a signed map"):
        dx.explain(model, toys.white(80), versus="right", top=1, method="hsic-search")
    with pytest.raises(dx.InputError, match="already 'left'"):
        dx.explain(model, toys.white(80), versus="left", top=1)


def test_the_default_method_beats_the_box_alone_on_real_boxes(fastest, photo):
    """Measured with blur, which the search doesn't optimise."""
    gains = []
    for image in map(photo, (5001, 214753, 261888)):
        targets = fastest.detect(image)[:2]
        maps = dx.explain(fastest, image, targets=targets)
        maps += dx.explain(fastest, image, targets=targets, method="box-prior")
        found = dx.evaluate(fastest, image, maps, metrics=["insertion", "deletion"], fill="blur")
        ours, prior = np.split(np.array([one.insertion - one.deletion for one in found]), 2)
        gains += list(ours - prior)
    assert len(gains) >= 5
    assert np.mean(gains) > 0.03
    assert np.median(gains) > 0
