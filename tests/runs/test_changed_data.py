"""Whatever happens to labels and images between two commands, no result is stale."""

import json
import shutil
import warnings

import numpy as np
import pytest
from PIL import Image

import detexplain as dx
from tests import toys
from tests.report.pages import page_data
from tests.runs.common import Watched
from tests.studies.diagnose import blobs

pytestmark = pytest.mark.filterwarnings("ignore::detexplain.core.errors.Notice")
NAMES = ("red", "green")


class Data:
    """A YOLO dataset of squares, some of them mislabelled."""

    def __init__(self, root, seed):
        self.root, self.rng, self.made = root, np.random.default_rng(seed), 0
        for folder in ("images", "labels"):
            (root / folder).mkdir(parents=True)
        (root / "classes.txt").write_text("\n".join(NAMES))
        for _ in range(5):
            self.add()

    def any(self):
        return self.rng.choice(sorted(path.stem for path in self.root.glob("images/*")))

    def files(self, stem):
        return self.root / "images" / f"{stem}.png", self.root / "labels" / f"{stem}.txt"

    def row(self, column, row, name):
        return f"{NAMES.index(name)} {(column + 0.5) / 7} {(row + 0.5) / 7} {1 / 7} {1 / 7}\n"

    def draw(self, stem):
        placed = [(self.rng.integers(7), row, self.rng.choice(NAMES)) for row in (1, 4)]
        Image.fromarray(toys.squares(*placed)).save(self.files(stem)[0])
        return placed

    def add(self):
        self.made += 1
        first, second = self.draw(stem := f"photo-{self.made}")
        self.files(stem)[1].write_text(self.row(*first) + self.row(*second[:2], "red"))

    def repaint(self):
        self.draw(self.any())

    def add_label(self):
        with self.files(self.any())[1].open("a") as file:
            file.write(self.row(self.rng.integers(7), 6, "green"))

    def drop_label(self):
        path = self.files(self.any())[1]
        path.write_text("".join(path.read_text().splitlines(keepends=True)[1:]))

    def delete(self):
        for path in self.files(self.any()):
            path.unlink()

    def rename(self):
        self.made += 1
        for old, new in zip(self.files(self.any()), self.files(f"moved-{self.made}"), strict=True):
            old.rename(new)

    def swap(self):
        first, second = (self.files(self.any())[0] for _ in range(2))
        contents = first.read_bytes(), second.read_bytes()
        first.write_bytes(contents[1]), second.write_bytes(contents[0])

    def relocate(self):
        self.root = self.root.rename(self.root.with_name(self.root.name + "x"))

    def change(self):
        changes = [
            "add",
            "repaint",
            "add_label",
            "drop_label",
            "delete",
            "rename",
            "swap",
            "relocate",
        ]
        getattr(self, self.rng.choice(changes))()


def outcome(run):
    """All that a user sees, but for the passes that it took to get there."""
    summary = {key: value for key, value in run.summary.items() if key != "passes"}
    pictures = sorted(path.name for path in run.path.glob("causes/*"))
    page = page_data(run.path)
    commands = sorted(
        (card["title"], [part.get("command") or "" for part in (card, *card.get("figures", ()))])
        for card in page["cards"].values()
    )
    return summary, run.boxes.to_pylist(), pictures, commands, page["photos"]


@pytest.fixture
def model(toy, tmp_path):
    return Watched(toy, tmp_path / "log")


def diagnose(model, data, out, **options):
    options = {"explain": 0, "workers": 1, "progress": False} | options
    return dx.diagnose(model, annotations=data.root, out=out, **options)


@pytest.mark.parametrize("seed", range(9))
def test_random_changes_give_what_a_fresh_run_gives(model, tmp_path, seed):
    options = [
        {},
        {"trials": "channels,threshold", "limit": 4},
        {"explain": 2, "budget": 8, "trials": "none"},
    ][seed % 3]
    data = Data(tmp_path / "data", seed)
    diagnose(model, data, tmp_path / "run", **options)
    for step in range(2 if "explain" in options else 4):
        data.change(), data.change()
        fresh = diagnose(model, data, tmp_path / f"fresh-{step}", **options)
        assert outcome(diagnose(model, data, tmp_path / "run", **options)) == outcome(fresh)


class AuditedData:
    """Textured photos in two splits and two folders of backgrounds, and an audit's options."""

    def __init__(self, root, seed):
        self.root, self.rng = root, np.random.default_rng(seed)
        self.options = {"checks": "data", "limit": None, "backgrounds": None}
        for folder in ("images/val", "labels/val", "images/train", "labels/train", "calm", "busy"):
            (root / folder).mkdir(parents=True)
        (root / "data.yaml").write_text("train: images/train\nval: images/val\nnames: [red, green]")
        for number in range(12):
            self.add("val" if number < 10 else "train", number)
        for number in range(4):
            Image.fromarray(toys.squares()).save(root / f"calm/{number}.png")
            Image.fromarray(toys.squares((number, 0, "red"))).save(root / f"busy/{number}.png")

    def add(self, split, number):
        image = toys.squares((number % 7, 1, "red"))
        texture = np.random.default_rng(number).integers(0, 256, (21, 28), np.uint8)
        image[..., 2] = np.where(image[..., 0] > 200, 0, texture.repeat(8, 0).repeat(8, 1))
        Image.fromarray(image).save(self.root / f"images/{split}/{number}.png")
        row = f"0 {(number % 7 + 0.5) / 7} {1.5 / 7} {1 / 7} {1 / 7}"
        (self.root / f"labels/{split}/{number}.txt").write_text(row)

    def change(self, run):
        choose = self.rng.choice
        self.options = {
            "checks": choose(["data", "appearance", "data,surroundings", "data,limits"]),
            "limit": choose([None, 4, 7]),
            "backgrounds": choose([None, self.root / "calm", self.root / "busy"]),
        }
        number = self.rng.integers(3)  # it leaks into training, or leaves it again
        if (self.root / f"images/train/{number}.png").exists():
            for path in list(self.root.glob(f"*/train/{number}.*")):
                path.unlink()
        else:
            self.add("train", number)
        if self.rng.random() < 0.5:
            shutil.rmtree(run / choose(["evidence", "split"]), ignore_errors=True)


def audit_outcome(run):
    """The summary, and the content of every file that it names."""
    summary = {key: value for key, value in run.summary.items() if key != "passes"}
    parts = (*summary["findings"], *summary["limits"])
    named = [picture["file"] for part in parts for picture in part["pictures"]]
    named += ["split/train.txt", "split/val.txt"] if summary["twins"] else []
    return summary, {name: (run.path / name).read_bytes() for name in named}


@pytest.mark.parametrize("seed", range(3))
def test_an_audit_with_changed_options_and_training_gives_what_a_fresh_one_gives(
    toy, tmp_path, seed
):
    data, kinds = AuditedData(tmp_path / "data", seed), set()

    def audit(out):
        inputs = {"annotations": data.root / "data.yaml", "workers": 1, "progress": False}
        return audit_outcome(dx.audit(toy, **inputs, **data.options, out=tmp_path / out))

    audit("run")
    for step in range(6):
        data.change(tmp_path / "run")
        again = audit("run")
        assert again == audit(f"fresh-{step}")
        kinds |= {finding["kind"] for finding in again[0]["findings"]}
    assert {"leakage", "background-alarms"} <= kinds


def test_a_fixed_label_costs_no_pass_and_is_told(model, tmp_path):
    data = Data(tmp_path / "data", 0)
    before = diagnose(model, data, tmp_path / "run", trials="nms").summary
    data.add_label()
    model.passes = 0
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        after = diagnose(model, data, tmp_path / "run", trials="nms").summary
    assert (model.passes, after["objects"], after["passes"]) == (0, 11, before["passes"])
    told = " ".join(str(warning.message) for warning in caught)
    assert "1 box added and 0 removed" in told
    assert f"AP50 goes from {100 * before['ap50']:.1f} to {100 * after['ap50']:.1f}" in told


def test_the_summary_counts_every_pass(model, tmp_path):
    run = diagnose(
        model, Data(tmp_path / "data", 0), tmp_path / "run", explain=2, budget=8, trials="nms"
    )
    assert run.summary["passes"] == model.passes


def test_a_replaced_image_is_not_reported_from_outside_the_limit(model, tmp_path):
    data = Data(tmp_path / "data", 0)
    diagnose(model, data, tmp_path / "run")
    chosen = diagnose(model, data, tmp_path / "two", limit=2).images
    other = next(p for p in sorted(data.root.glob("images/*")) if p.name not in chosen)
    Image.fromarray(toys.squares()).save(other)
    run = diagnose(model, data, tmp_path / "run", limit=2)
    assert (len(run.images), other.name in run.images) == (4, False)


def test_files_that_move_between_class_folders_count_once(tmp_path):
    calls = []

    def classify(images):
        calls.append(len(images))
        return np.eye(2)[(images.mean(axis=(1, 2, 3)) > 100).astype(int)]

    for name, start in (("dark", 0), ("light", 200)):
        (tmp_path / "data" / name).mkdir(parents=True)
        for level in range(start, start + 4):
            Image.new("RGB", (32, 32), (level,) * 3).save(tmp_path / "data" / name / f"{level}.png")
    model = dx.load_model(classify, names=["dark", "light"])
    options = {"images": tmp_path / "data", "out": tmp_path / "run", "explain": 0, "workers": 1}
    dx.diagnose(model, **options)
    (tmp_path / "data/dark/0.png").rename(tmp_path / "data/light/0.png")
    (tmp_path / "data/dark/1.png").unlink()
    summary = dx.diagnose(model, **options).summary
    assert (summary["images"], summary["passes"], summary["recall"]) == (7, 7, 6 / 7)


def test_other_data_altogether_is_refused_and_nothing_is_lost(model, tmp_path, dataset):
    run = diagnose(model, Data(tmp_path / "data", 0), tmp_path / "run")
    before = {path: path.read_bytes() for path in run.path.rglob("*.*")}
    with pytest.raises(dx.InputError, match="is of other images"):
        dx.diagnose(model, **dataset, out=run.path, explain=0)
    assert {path: path.read_bytes() for path in run.path.rglob("*.*")} == before


def test_a_run_that_failed_at_once_blocks_nothing(toy, dataset, tmp_path):
    broken = dx.load_model(
        lambda x: [([], [], [])] * len(x) if x.shape[1] != 168 else 1 / 0, names=NAMES
    )
    options = dataset | {"out": tmp_path / "run", "explain": 0, "workers": 1}
    with pytest.raises(dx.InputError, match="all failed"):
        dx.diagnose(broken, **options)
    summary = dx.diagnose(toy, **options).summary
    assert (summary["images"], summary["failed"]) == (4, [])


def test_an_empty_shard_says_so(cli, toy_weights, dataset, tmp_path):
    flags = [f"--{key}={value}" for key, value in dataset.items()]
    code, output, errors = cli(
        "diagnose", "--model", toy_weights, *flags, "--shard=5/6", "--out", tmp_path / "run"
    )
    assert (code, "Shard 5/6 is empty" in errors, "This run is empty" in output) == (0, True, True)


def test_comparing_again_after_the_images_changed_is_as_a_fresh_comparison(toy_weights, tmp_path):
    data = Data(tmp_path / "data", 1)

    def compare(out):
        runs = [diagnose(toy_weights, data, tmp_path / c, channels=c) for c in ("rgb", "bgr")]
        run = dx.compare(*runs, out=tmp_path / out, explain=1, progress=False)
        maps = [
            m.heat.tobytes() for i in run.images for ms in run.explanations(i).values() for m in ms
        ]
        return outcome(run), maps

    compare("again")
    for path in sorted(data.root.glob("images/*")):
        Image.fromarray(np.asarray(Image.open(path)) | 4).save(path)
    data.relocate()
    again = compare("again")
    assert again == compare("fresh")
    cards = [commands for _, commands in again[0][3]]
    assert cards
    for commands in cards:
        assert any(commands)
        assert all(str(data.root) + "/" in command for command in commands if command)


def test_a_run_opens_its_model_and_images_with_its_options_from_anywhere(
    toy_weights, dataset, tmp_path, monkeypatch
):
    for path in dataset["images"].iterdir():  # 12 bits in 16, which reads as black without levels
        grey = np.asarray(Image.open(path))[..., :2].max(axis=2)
        Image.fromarray(grey.astype(np.uint16) * 16).save(path)
    shutil.copytree(toy_weights.parent, tmp_path / "model")
    monkeypatch.chdir(tmp_path)
    options = {
        "images": "dataset/images",
        "annotations": "dataset/coco.json",
        "explain": 0,
        "workers": 1,
    }
    options |= {"levels": (0, 4080), "names": list(NAMES), "nms_iou": 0.6, "batch_size": 2}
    dx.diagnose("model/squares.weights", **options, out="a")
    dx.diagnose("model/squares.weights", **options, out="b", size=16)
    monkeypatch.chdir(tmp_path / "model")
    model = dx.load_run("../a").open_model()
    assert (model.levels, model.nms_iou, model.batch_size) == ((0, 4080), 0.6, 2)
    run = dx.compare("../a", "../b", out="../c", explain=1)
    [maps] = [maps for image in run.images for maps in run.explanations(image).values()]
    assert [explanation.preview.max() > 240 for explanation in maps] == [True, True]


def test_unchecked_classes_count_against_no_model(tmp_path):
    """Each image's labellers looked for red alone, and one model also finds the blue squares."""
    inputs = blobs.write_dataset(
        tmp_path, scenes := blobs.mixed_scenes(8), [scenes[0], *(s[:1] for s in scenes[1:])]
    )
    coco = json.loads(inputs["annotations"].read_text())
    coco["categories"].append({"id": "other", "name": "other"})
    for image in coco["images"]:
        image |= {"not_exhaustive_category_ids": [], "neg_category_ids": ["other"]}
    inputs["annotations"].write_text(json.dumps(coco))
    inner = blobs.detector()

    def blue_only_where_labelled(images):
        found = [inner.detect(x) for x in images]
        found = [
            d
            if d.xyxy[:, 0].min(initial=99) == 20
            else d[np.equal(d.labels, "red")]
            if len(d)
            else d
            for d in found
        ]
        return [(d.xyxy, d.class_vectors * 0.9) for d in found]

    models = inner, dx.load_model(blue_only_where_labelled, names=blobs.NAMES)
    runs = [
        dx.diagnose(m, **inputs | {"out": tmp_path / str(n)}, explain=0, trials="tiles")
        for n, m in enumerate(models)
    ]
    for a, b in (runs, runs[::-1]):
        summary = dx.compare(a, b, out=tmp_path / f"from-{a.path.name}").summary
        assert summary["ap50"] == pytest.approx([1, 1])
    assert runs[1].summary["trials"][0]["value"] == pytest.approx(1)
