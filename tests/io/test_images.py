import io
import struct
import zlib

import cv2
import numpy as np
import pytest
from PIL import Image, ImageOps

import detexplain as dx
from detexplain.io.images import decode_image, read_image, resize_map
from tests import toys

RGB = toys.squares((1, 2, "red"), (4, 5, "green"))
GREY = np.arange(240, dtype=np.uint8).reshape(12, 20)


@pytest.mark.parametrize(
    ("mode", "name"),
    [
        ("RGB", "a.BMP"),
        ("RGB", "żółw 猫.webp"),
        ("RGB", "a.JPG"),
        ("RGBA", "a.png"),
        ("P", "a.png"),
        ("CMYK", "a.tiff"),
        ("CMYK", "a.jpeg"),
    ],
)
def test_colour_files_give_the_same_detections(toy, tmp_path, mode, name):
    image = Image.fromarray(RGB).convert(mode, palette=Image.Palette.ADAPTIVE)
    image.save(tmp_path / name, lossless=True, quality=100, subsampling=0)
    assert np.abs(read_image(tmp_path / name) - RGB.astype(int)).max() <= 2
    assert sorted(toy.detect(tmp_path / name).labels) == ["green", "red"]


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
@pytest.mark.parametrize("values", [GREY, GREY.astype(np.uint16) * 257])
def test_grey_and_16_bit_files_are_rescaled(tmp_path, name, values):
    Image.fromarray(values).save(tmp_path / name)
    assert np.array_equal(read_image(tmp_path / name), np.dstack([GREY] * 3))


def test_exif_rotation_is_applied(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(RGB)).save(tmp_path / "a.png", exif=exif)
    assert np.array_equal(read_image(tmp_path / "a.png"), RGB)
    with Image.open(tmp_path / "a.png") as image:
        assert np.array_equal(read_image(image), RGB)


@pytest.mark.parametrize(
    "array",
    [
        RGB / 255,
        RGB.astype("f"),
        RGB.astype(int),
        RGB.transpose(2, 0, 1),
        RGB[None],
        np.dstack([RGB, RGB[..., 0]]),
    ],
)
def test_arrays_are_converted(array):
    assert np.array_equal(read_image(array), RGB)


@pytest.mark.parametrize(
    ("image", "message"),
    [
        (np.zeros((9, 9, 5)), r"\(height, width, 3\), found \(9, 9, 5\)"),
        (np.zeros((2, 9, 9, 3)), "height, width, 3"),
        (np.zeros((0, 9, 3)), "height, width, 3"),
        (RGB / 127.5 - 1, "before normalisation"),
        (RGB / 250, "or clip it"),
        (RGB * np.nan, "found nan"),
        (7, "not int"),
    ],
)
def test_other_arrays_are_refused(image, message):
    with pytest.raises(dx.InputError, match=message):
        read_image(image)


def test_broken_files_are_named(tmp_path):
    path = tmp_path / "photo.png"
    Image.fromarray(RGB).save(path)
    whole = path.read_bytes()
    chunk = b"IHDR" + struct.pack(">2I", 15_000, 15_000) + whole[24:29]
    huge = whole[:12] + chunk + struct.pack(">I", zlib.crc32(chunk)) + whole[33:]
    causes = {
        whole[:-300]: "truncated",
        b"": "empty",
        b"<html>": "not one of",
        huge: "200 megapixels",
    }
    for content, cause in causes.items():
        path.write_bytes(content)
        with pytest.raises(dx.InputError, match=f"photo.png.*{cause}"):
            read_image(path)


def test_resizing_a_map_keeps_ties_exact():
    assert np.unique(resize_map(np.full((7, 7), 0.1), (333, 211))).size == 1


def test_pillows_global_limit_is_never_changed(tmp_path, monkeypatch):
    """Another thread may be relying on it at any moment."""
    Image.new("RGB", (40, 30)).save(tmp_path / "a.png")
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    seen = []

    class Watching(io.BytesIO):
        def read(self, *size):
            seen.append(Image.MAX_IMAGE_PIXELS)
            return super().read(*size)

    assert decode_image(Watching((tmp_path / "a.png").read_bytes()), "a").shape == (30, 40, 3)
    assert set(seen) == {100}


@pytest.mark.parametrize("channels", [1, 3])
def test_levels_stretch_a_narrow_16_bit_file(tmp_path, channels):
    ramp = np.arange(256).reshape(16, 16, 1).repeat(channels, axis=2)
    cv2.imwrite(path := str(tmp_path / "a.png"), (7000 + 2 * ramp).astype(np.uint16))
    with pytest.warns(dx.Notice, match="7000-7510, are stretched"):
        assert (read_image(path) == ramp).all()
    assert (read_image(path, "auto") == ramp).all()
    assert (read_image(path, (7000, 7255)) == np.minimum(2 * ramp, 255)).all()


def test_running_out_of_memory_is_a_message(tmp_path, monkeypatch):
    def fail(image):
        raise MemoryError

    Image.new("RGB", (8, 8)).save(tmp_path / "a.png")
    monkeypatch.setattr(ImageOps, "exif_transpose", fail)
    with pytest.raises(dx.InputError, match="does not fit in memory"):
        read_image(tmp_path / "a.png")
