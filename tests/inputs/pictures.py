"""Image files for tests."""

import base64
import io

from PIL import Image


def picture(kind="PNG", size=(40, 20), mode="RGB", colour="red", **options):
    return saved(Image.new(mode, size, colour), kind, **options)


def saved(image, kind, **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def b64(raw):
    return base64.b64encode(raw).decode()


def opened(image):
    return Image.open(io.BytesIO(base64.b64decode(image.data, validate=True)))


PNG = b64(picture())
JPEG = b64(picture("JPEG"))
