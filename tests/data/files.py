"""Makes folders and archives of plain grey images. An image's shade tells which file it came from."""

import io
import zipfile

from PIL import Image


def encoded(image, form="PNG", **options):
    file = io.BytesIO()
    image.save(file, form, **options)
    return file.getvalue()


def grey(shade):
    return encoded(Image.new("L", (4, 4), shade))


def _contents(files):
    """Names alone are shaded 0, 1, 2, ... A mapping gives each name a shade or its bytes."""
    files = files if isinstance(files, dict) else {name: shade for shade, name in enumerate(files)}
    return {name: grey(value) if isinstance(value, int) else value for name, value in files.items()}


def make_folder(root, files):
    for name, content in _contents(files).items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content)
    return root


def make_zip(root, files, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(root / "data.zip", "w", method) as archive:
        for name, content in _contents(files).items():
            archive.writestr(name, content)
    return root / "data.zip"


def shades(data):
    """The class of each image, by its shade."""
    return {int(image.flat[0]): data.classes[label] for image, label in zip(data.x, data.y, strict=True)}
