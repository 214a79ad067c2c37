"""How a photo becomes pixels. Stored models depend on this staying the same."""

import io
import threading
import warnings
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from typing import IO

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, PngImagePlugin, UnidentifiedImageError

from purrceptron.data.image_settings import ImageSettings
from purrceptron.data.limits import MAX_IMAGE_PIXELS, memory_for
from purrceptron.errors import DataError

Pixels = NDArray[np.uint8]

# Pillow knows more, but EPS for one would run a stranger's file through Ghostscript.
RARER_FORMATS = ("TIFF", "WEBP", "AVIF", "HEIF", "JPEG2000")
COMMON_FORMATS = ("JPEG", "PNG", "GIF", "BMP", "PPM")
HEIC_BRANDS = (b"ftypheic", b"ftypheix", b"ftypmif1", b"ftypmsf1")
JPEG_START, JPEG_END = b"\xff\xd8", b"\xff\xd9"

UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
SIDEWAYS = (5, 6, 7, 8)

# Huge images are decoded one at a time, so that memory does not grow with the number of cores.
HUGE_PIXELS = 30_000_000
_one_huge_image = threading.Lock()

# Pillow's own limit is global, and refuses the photos of a 200-megapixel phone.
if Image.MAX_IMAGE_PIXELS:
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_IMAGE_PIXELS)
PngImagePlugin.MAX_TEXT_CHUNK = PngImagePlugin.MAX_TEXT_MEMORY  # editors leave megabytes of XMP
warnings.filterwarnings("ignore", module=r"PIL\.(TiffImagePlugin|JpegImagePlugin)")  # on broken metadata


def read_photo(file: IO[bytes], settings: ImageSettings) -> Pixels:
    """The pixels of an image file, whatever its name."""
    try:
        return _decode(file, settings)
    except OSError:
        file.seek(0)
        if file.read(2) != JPEG_START:
            raise
        # A JPEG lacks only its end marker if what is put before that marker makes no difference.
        content = JPEG_START + file.read()
        with suppress(OSError):
            one, other = (
                _decode(io.BytesIO(content + fill * 4096 + JPEG_END), settings) for fill in (b"\0", b"Z")
            )
            if np.array_equal(one, other):
                return one
        raise


def _decode(file: IO[bytes], settings: ImageSettings) -> Pixels:
    with open_photo(file) as image:
        if image.width * image.height > MAX_IMAGE_PIXELS:
            raise DataError(
                f"its {image.width}×{image.height} pixels are past the limit of {MAX_IMAGE_PIXELS:,}"
            )
        # A JPEG decodes faster at 1/2, 1/4 or 1/8 size. That size is rounded up, and `box` is the true one.
        side = max(settings.height, settings.width)
        _, box = image.draft(None, (side, side)) or (None, None)
        if (area := image.width * image.height) < HUGE_PIXELS:
            return photo_to_pixels(image, settings, box)
        with _one_huge_image, memory_for(12 * area, f"its {image.width}×{image.height} pixels"):
            return photo_to_pixels(image, settings, box)


def photo_to_pixels(
    image: Image.Image, settings: ImageSettings, box: tuple[float, float, float, float] | None = None
) -> Pixels:
    """Upright, 8 bits a channel, over white, and stretched to the size with antialiasing."""
    image.load()  # first, because a TIFF turns itself upright as it loads
    orientation = _orientation(image)
    size = (settings.height, settings.width) if orientation in SIDEWAYS else (settings.width, settings.height)
    image = _opaque(_eight_bit(image))
    if image.size != size or box not in (None, (0, 0, *size)):
        image = image.resize(size, Image.Resampling.BICUBIC, box)
    if orientation in UPRIGHT:  # turning commutes with stretching, and the small image is quicker to turn
        image = image.transpose(UPRIGHT[orientation])
    if image.mode != (mode := "RGB" if settings.channels == 3 else "L"):
        image = image.convert(mode)
    return np.frombuffer(image.tobytes(), np.uint8).reshape(settings.shape)


def open_photo(file: IO[bytes]) -> Image.Image:
    """Identify an image by its content, without decoding it."""
    with suppress(UnidentifiedImageError):
        return Image.open(file, formats=COMMON_FORMATS)
    with suppress(UnidentifiedImageError):
        return Image.open(file, formats=_rarer_formats())
    file.seek(0)
    start = file.read(12)
    if start[4:] in HEIC_BRANDS and not reads_heic():
        raise DataError("HEIC needs an extra: pip install '.[heic]' in Purrceptron's source folder")
    raise DataError("not an image, or in a format that needs converting" if start else "the file is empty")


def reads_heic() -> bool:
    return find_spec("pillow_heif") is not None


@cache
def _rarer_formats() -> list[str]:
    """Their plugins take longer to import than a prediction takes, so they wait until they are needed."""
    Image.init()
    if reads_heic():
        import pillow_heif

        pillow_heif.register_heif_opener()
    return [name for name in RARER_FORMATS if name in Image.OPEN]


def _orientation(image: Image.Image) -> int:
    try:
        return int(image.getexif().get(ExifTags.Base.Orientation, 1))
    except Exception:  # broken metadata fails in many ways, and the photo is still good
        return 1


def _eight_bit(image: Image.Image) -> Image.Image:
    """Scale deep grey images, which Pillow's `convert` would clip to white or black."""
    if not image.mode.startswith(("I", "F")):
        return image
    values = np.asarray(image, np.float32)
    low, high = values.min(), values.max()
    # 32-bit types do not say what white is, so it is the first usual value that holds them all.
    whites = {"F": (1, 255, 65535), "I": (255, 65535)}.get(image.mode, (65535,))
    if not (low >= -0.05 and high <= 65535):
        raise DataError(f"its values, from {low:g} to {high:g}, have no evident black and white")
    white = next(white for white in whites if high <= white + 0.05)
    if getattr(image, "tag_v2", {}).get(ExifTags.Base.PhotometricInterpretation) == 0:
        values = white - values  # this TIFF's zero is white, which Pillow heeds only up to 8 bits
    return Image.fromarray(np.rint(values * (255 / white)).clip(0, 255).astype(np.uint8))


def _opaque(image: Image.Image) -> Image.Image:
    if image.has_transparency_data:
        layer = image.convert("RGBA")
        image = Image.new("RGB", image.size, "white")
        image.paste(layer, mask=layer)
    return image if image.mode in ("RGB", "L") else image.convert("RGB")
