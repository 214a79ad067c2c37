import io
import struct
import zlib

import numpy as np
import pytest
from PIL import Image, PngImagePlugin

from purrceptron.data import ImageSettings, load_dataset, photos, read_images
from purrceptron.errors import DataError, SettingsError
from tests.data.files import encoded, grey, make_folder

SETTINGS = ImageSettings(16, 24)
ROWS, COLUMNS = np.mgrid[:151, :203]
PHOTO = Image.fromarray(np.dstack([ROWS * 1.5, COLUMNS, 120 + 90 * np.sin(COLUMNS / 30)]).astype(np.uint8))
GREY = PHOTO.convert("L")


def pixels_of(content, settings=SETTINGS):
    return photos.read_photo(io.BytesIO(content), settings)


def distance(pixels, image):
    expected = image.convert("RGB").resize((24, 16), Image.Resampling.BICUBIC)
    return np.abs(pixels.astype(int) - np.asarray(expected)).mean()


def deep(scale, dtype):
    return Image.fromarray((np.asarray(GREY) * float(scale)).astype(dtype))


FORMS = {
    "jpeg": (PHOTO, "JPEG", {}),
    "progressive": (PHOTO, "JPEG", {"progressive": True}),
    "cmyk": (PHOTO.convert("CMYK"), "JPEG", {}),
    "broken exif": (PHOTO, "JPEG", {"exif": b"Exif\0\0II*\0\x08\0\0\0\xff\xff\x12\x01"}),
    "nonsense exif": (PHOTO, "PNG", {"exif": b"Exif\0\0nonsense"}),
    "two frames": (PHOTO, "MPO", {"save_all": True, "append_images": [GREY.convert("RGB")]}),
    "palette": (PHOTO.quantize(method=Image.Quantize.MEDIANCUT), "PNG", {}),
    "alpha": (PHOTO.convert("RGBA"), "PNG", {}),
    "tiff": (PHOTO, "TIFF", {"compression": "tiff_lzw"}),
    "gif": (PHOTO, "GIF", {}),
    "bmp": (PHOTO, "BMP", {}),
    "webp": (PHOTO, "WEBP", {}),
    "avif": (PHOTO, "AVIF", {}),
    "jpeg 2000": (PHOTO, "JPEG2000", {}),
}
GREY_FORMS = {
    "jpeg": (GREY, "JPEG"),
    "16-bit png": (deep(257, np.uint16), "PNG"),
    "16-bit big-endian tiff": (deep(257, ">u2"), "TIFF"),
    "16-bit pgm": (deep(257, np.uint16), "PPM"),
    "32-bit tiff": (deep(1, np.int32), "TIFF"),
    "0-1 float tiff": (deep(1 / 255, np.float32), "TIFF"),
    "0-255 float tiff": (deep(1, np.float32), "TIFF"),
    "with alpha": (GREY.convert("LA"), "PNG"),
}


@pytest.mark.filterwarnings("ignore:Corrupt EXIF")
@pytest.mark.parametrize("name", FORMS)
def test_each_form_gives_the_same_pixels_in_training_and_prediction(name, tmp_path):
    image, form, options = FORMS[name]
    make_folder(tmp_path, {"cat/photo.JPG": encoded(image, form, **options)})
    trained = load_dataset(tmp_path, settings=SETTINGS).x
    assert distance(trained[0], PHOTO) < 2
    np.testing.assert_array_equal(read_images([tmp_path / "cat/photo.JPG"], SETTINGS), trained)


@pytest.mark.parametrize("name", GREY_FORMS)
def test_grey_forms(name):
    assert distance(pixels_of(encoded(*GREY_FORMS[name])), GREY) < 1


def test_a_deep_tiff_whose_zero_is_white():
    negative = Image.fromarray(65535 - np.asarray(deep(257, np.uint16)))
    assert distance(pixels_of(encoded(negative, "TIFF", tiffinfo={262: 0})), GREY) < 1


def test_a_png_with_megabytes_of_metadata():
    text = PngImagePlugin.PngInfo()
    text.add_itxt("XML:com.adobe.xmp", "x" * 2_000_000, zip=True)
    assert distance(pixels_of(encoded(PHOTO, pnginfo=text)), PHOTO) < 1


@pytest.mark.parametrize("progressive", [False, True])
def test_a_jpeg_may_lack_its_end_marker_but_not_its_pixels(progressive):
    whole, settings = encoded(PHOTO, "JPEG", progressive=progressive), ImageSettings(99, 99)
    np.testing.assert_array_equal(pixels_of(whole[:-2], settings), pixels_of(whole, settings))
    for kept in (0.3, 0.6, 0.95):
        with pytest.raises(OSError, match=r"(?i)truncated"):
            pixels_of(whole[: int(kept * len(whole))], settings)


@pytest.mark.parametrize("suffix", ["jxl", "dng", "CR3", "tga"])
def test_photos_in_other_formats_are_listed(suffix, tmp_path):
    [skipped] = load_dataset(make_folder(tmp_path, {"a/1.png": 1, f"a/2.{suffix}": bytes(50)})).skipped
    assert (skipped.path, skipped.label) == (str(tmp_path / f"a/2.{suffix}"), "a")
    with pytest.raises(DataError, match=f"2.{suffix}.*needs converting"):
        read_images([tmp_path], SETTINGS)


def test_heic():
    pillow_heif = pytest.importorskip("pillow_heif")
    file = io.BytesIO()
    pillow_heif.from_pillow(PHOTO).save(file, quality=90)
    assert distance(pixels_of(file.getvalue()), PHOTO) < 2


def test_heic_without_the_extra_says_what_to_install(monkeypatch):
    monkeypatch.setattr(photos, "reads_heic", lambda: False)
    monkeypatch.setattr(photos, "_rarer_formats", lambda: ["TIFF"])
    with pytest.raises(DataError, match=r"\[heic\]"):
        pixels_of(b"\0\0\0\x18ftypheic" + bytes(40))


@pytest.mark.parametrize("form", ["JPEG", "PNG", "TIFF", "WEBP", "AVIF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_rotations(orientation, form):
    upright = np.asarray(PHOTO)
    across = upright.swapaxes(0, 1)
    stored = [upright, upright[:, ::-1], upright[::-1, ::-1], upright[::-1]]
    stored += [across, across[::-1], across[::-1, ::-1], across[:, ::-1]]
    exif = Image.Exif()
    exif[0x0112] = orientation
    assert distance(pixels_of(encoded(Image.fromarray(stored[orientation - 1]), form, exif=exif)), PHOTO) < 2


def test_transparency_lies_over_white():
    half_red = Image.new("RGBA", (9, 9), (255, 0, 0, 128))
    assert pixels_of(encoded(half_red))[0, 0].tolist() == [255, 127, 127]
    assert pixels_of(encoded(Image.new("P", (9, 9), 0), "GIF", transparency=0)).min() == 255


@pytest.mark.parametrize("mode", ["1", "P", "L"])
def test_fine_stripes_average_to_grey(mode):
    stripes = Image.fromarray(np.tile(np.uint8([0, 255]), (160, 120))).convert(mode)
    assert np.abs(pixels_of(encoded(stripes)) - 127.5).max() < 8


def test_a_grey_model_gets_one_channel():
    assert pixels_of(encoded(Image.new("RGB", (5, 5), "red")), ImageSettings(1, 2, 1)).tolist() == [
        [[76], [76]]
    ]


def test_200_megapixels_pass():
    assert (pixels_of(encoded(Image.new("L", (16320, 12240), 77), "JPEG")) == 77).all()


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize(("side", "size"), [(20_000, "20000×20000"), (100_000, "10000000000")])
def test_a_larger_image_is_refused_by_its_size(side, size, tmp_path):
    header = b"IHDR" + struct.pack(">II", side, side) + grey(0)[24:29]
    huge = grey(0)[:12] + header + struct.pack(">I", zlib.crc32(header)) + grey(0)[33:]
    [skipped] = load_dataset(make_folder(tmp_path, {"a/huge.png": huge, "a/1.png": 1})).skipped
    assert size in skipped.reason


@pytest.mark.parametrize("size", [0, -3, 2.5, 100_000])
def test_impossible_sizes(size, tmp_path):
    with pytest.raises(SettingsError, match=str(size)):
        load_dataset(tmp_path, size)


def test_prediction_takes_files_folders_and_images_in_order(tmp_path):
    make_folder(tmp_path, {"one": 1, "more/b.png": 4, "more/a.png": 3, "more/x.txt": b"x"})
    image = Image.new("L", (7, 5), 2)
    pixels = read_images([tmp_path / "one", image, str(tmp_path / "more")], SETTINGS)
    assert pixels[:, 0, 0, 0].tolist() == [1, 2, 3, 4]
    assert (image.size, image.mode) == ((7, 5), "L")


def test_prediction_with_nothing_to_read(tmp_path):
    with pytest.raises(DataError, match=r"missing\.jpg does not exist"):
        read_images([tmp_path / "missing.jpg"], SETTINGS)
    with pytest.raises(DataError, match="Found no images"):
        read_images([tmp_path], SETTINGS)
    with pytest.raises(DataError, match=r"a\.jpg.*not an image"):
        read_images([make_folder(tmp_path, {"a.jpg": b"text"})], SETTINGS)
