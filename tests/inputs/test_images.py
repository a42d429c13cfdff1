import base64
import os
import random
import struct
import zlib
from urllib.parse import quote

import pytest
from PIL import Image

from bridge.core.errors import BridgeError
from bridge.core.messages import Media
from bridge.inputs import conversion, images, read_arguments
from bridge.inputs.images import read_image
from tests.inputs.pictures import JPEG, PNG, b64, opened, picture, saved

NOISE = Image.frombytes("RGB", (64, 48), random.Random(1).randbytes(64 * 48 * 3))
NATIVE = [
    ("PNG", {}),
    ("JPEG", {}),
    ("JPEG", {"progressive": True}),
    ("GIF", {}),
    ("WEBP", {}),
    ("WEBP", {"lossless": True}),
    ("WEBP", {"xmp": b"<x/>"}),
]


async def refusal(data):
    with pytest.raises(BridgeError) as caught:
        await read_image(data)
    return str(caught.value)


@pytest.mark.parametrize(("kind", "options"), NATIVE)
async def test_a_clean_image_is_passed_on_uncopied_up_to_its_exact_size(kind, options):
    data = b64(saved(NOISE, kind, **options))
    image = await read_image(data, max_side=64)
    assert image.data is data
    assert image.mime_type == f"image/{kind.lower()}"
    assert opened(await read_image(data, max_side=63)).size == (63, 47)


@pytest.mark.parametrize(
    "spell",
    [
        lambda data: f"data:image/png;base64,{data}",
        lambda data: f" DATA:image/jpg;name=a.jpg;base64,{data}\n",
        lambda data: base64.encodebytes(base64.b64decode(data)).decode().replace("\n", "\r\n"),
        lambda data: data.replace("+", "-").replace("/", "_"),
        lambda data: data.rstrip("="),
        lambda data: "data:;base64," + quote(data, safe=""),
    ],
)
async def test_every_spelling_of_base64_gives_the_same_image(spell):
    files = [b64(saved(NOISE, "JPEG", comment=comment)) for comment in ("a", "ab")]
    data = next(file for file in files if {"+", "/", "="} <= set(file))
    assert await read_image(spell(data)) == Media(data, "image/jpeg")


@pytest.mark.parametrize("mark", ['"', "\\", '","a":"', "\x00"])
async def test_nothing_that_json_escapes_gets_through(mark):
    """Providers put an image's data into their request without escaping it."""
    data = b64(saved(NOISE, "PNG"))
    for at in (0, 400, len(data)):
        assert "not base64" in await refusal(data[:at] + mark * 4 + data[at:])


@pytest.mark.parametrize(("kind", "options"), [*NATIVE, ("BMP", {}), ("TIFF", {}), ("AVIF", {})])
async def test_a_file_that_is_cut_off_is_refused(kind, options):
    data = b64(saved(NOISE, kind, **options))
    for length in (9, 30, *range(len(data) // 2, len(data) // 2 + 4), len(data) * 9 // 10):
        assert "whole" in await refusal(data[:length])


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        ("photo.png", "not its name"),
        ("C:\\Users\\Zoë\\photo.png", "not its name"),
        ("https://pictures.example/a.png", "opens none"),
        (b64(b"%PDF-1.7 and so on"), "not a whole JPEG, PNG"),
        (b64(b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 9 9\n"), "not a whole JPEG, PNG"),
        (b64(b"\0\0\0\x18ftypheic\0\0\0\0mif1heic"), "HEIC"),
        ("", "not a whole JPEG, PNG"),
    ],
)
async def test_what_is_no_image_is_refused_with_the_reason(data, reason):
    assert reason in await refusal(data)


@pytest.mark.parametrize(
    ("raw", "mime_type"),
    [
        (picture("BMP"), "image/png"),
        (picture("TIFF"), "image/png"),
        (picture("AVIF"), "image/jpeg"),
        (picture("JPEG", mode="CMYK", colour=(0, 255, 255, 0)), "image/jpeg"),
        (picture("JPEG") + b"the video of a motion photo", "image/jpeg"),
        (
            picture("GIF", save_all=True, duration=50, append_images=[NOISE.resize((40, 20))]),
            "image/png",
        ),
        (picture("WEBP", save_all=True, append_images=[NOISE.resize((40, 20))]), "image/png"),
    ],
    ids=["bmp", "tiff", "avif", "cmyk", "motion", "animated gif", "animated webp"],
)
async def test_other_kinds_are_converted(raw, mime_type):
    image = await read_image(b64(raw))
    assert image.mime_type == mime_type
    assert opened(image).size == (40, 20)
    assert opened(image).getpixel((5, 5))[:3] == pytest.approx((255, 0, 0), abs=8)


async def test_sixteen_bit_grey_keeps_its_shade():
    image = await read_image(b64(picture("TIFF", mode="I;16", colour=0x8000)))
    assert opened(image).getpixel((0, 0)) == (128, 128, 128)


@pytest.mark.parametrize("kind", ["JPEG", "WEBP", "TIFF"])
@pytest.mark.parametrize(("max_side", "size"), [(8000, (40, 80)), (40, (20, 40))])
async def test_a_photo_taken_sideways_comes_out_upright(kind, max_side, size):
    photo = Image.new("RGB", (80, 40), "blue")
    photo.paste("red", (0, 0, 40, 40))
    exif = Image.Exif()
    exif[0x0112] = 6
    upright = opened(await read_image(b64(saved(photo, kind, exif=exif)), max_side=max_side))
    assert upright.size == size
    assert upright.getpixel((10, 3))[:3] == pytest.approx((255, 0, 0), abs=12)
    assert 0x0112 not in upright.getexif()


async def test_a_file_too_large_for_providers_is_shrunk():
    noise = Image.frombytes("RGBA", (1100, 900), random.Random(2).randbytes(1100 * 900 * 4))
    data = b64(saved(noise, "PNG", compress_level=0))
    image = await read_image(data)
    assert len(image.data) < images.MAX_SENT_CHARS < len(data)
    assert (image.mime_type, opened(image).size) == ("image/jpeg", (1100, 900))


async def test_only_a_jpeg_that_decodes_small_may_have_more_pixels(monkeypatch):
    monkeypatch.setattr(conversion, "MAX_PIXELS", 10_000)
    assert opened(await read_image(b64(picture("JPEG", (9000, 90))))).size == (8000, 80)
    assert "megapixels" in await refusal(b64(picture("JPEG", (9000, 90), progressive=True)))


@pytest.mark.parametrize("side", [9000, 12_000, 60_000])
async def test_a_pixel_bomb_is_refused_before_it_is_decoded(side):
    png, bmp = bytearray(picture()), bytearray(picture("BMP"))
    png[16:24] = struct.pack(">II", side, side)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    bmp[18:26] = struct.pack("<II", side, side)
    for raw in (png, bmp):
        assert "too_large: the image has more than 64 megapixels" in await refusal(b64(raw))


async def test_damaged_files_give_an_image_or_a_clear_error():
    rng, outcomes = random.Random(3), set()
    for kind in ("PNG", "JPEG", "GIF", "WEBP", "BMP", "TIFF"):
        for _ in range(30):
            raw = bytearray(picture(kind))
            raw[rng.randrange(min(len(raw), 200))] = rng.randrange(256)
            try:
                outcomes.add((await read_image(b64(raw))).mime_type.partition("/")[0])
            except BridgeError as error:
                outcomes.add(error.code)
    assert outcomes - {"too_large"} == {"image", "invalid_request"}


@pytest.mark.parametrize(
    "given",
    [
        [{"data": JPEG, "mime_type": "image/png"}],
        [{"type": "image", "data": JPEG, "mimeType": "image/jpg"}],
        [{"type": "image_url", "image_url": {"url": f"data:image/jpeg;base64,{JPEG}"}}],
        [{"source": {"type": "base64", "data": JPEG}}],
        f'[{{"data": "{JPEG}"}}]',
        {"data": JPEG, "path": None},
        JPEG,
    ],
    ids=range(7),
)
async def test_every_wrapping_of_an_image_is_read(given):
    arguments = await read_arguments({"message": "", "images": given})
    assert arguments.turn.message.parts == (Media(JPEG, "image/jpeg"),)


async def test_the_oldest_of_too_many_images_are_left_out():
    history = [{"role": "user", "content": str(n), "images": [PNG]} for n in range(101)]
    arguments = await read_arguments({"images": [PNG], "history": history})
    assert [len(message.images) for message in arguments.turn.history] == [0, 0] + [1] * 99
    assert arguments.warnings == [
        f"history[{n}] has an image that was left out: a request may hold 100 images"
        for n in (0, 1)
    ]


@pytest.fixture
def root(tmp_path):
    root = tmp_path / "root"
    (root / "album").mkdir(parents=True)
    (tmp_path / "root-2").mkdir()
    for name in ("root/album/zoë 1.png", "outside.png", "root-2/beside.png"):
        (tmp_path / name).write_bytes(picture())
    (root / "link.png").symlink_to(root / "album/zoë 1.png")
    (root / "out.png").symlink_to(tmp_path / "outside.png")
    (root / "up").symlink_to(tmp_path)
    (root / "loop").symlink_to(root / "loop")
    return root


async def from_path(path, *roots):
    arguments = await read_arguments({"images": [{"path": str(path)}]}, image_roots=roots)
    return arguments.turn.message.images[0].data


async def test_a_path_is_read_within_a_root(root):
    for path in (root / "album/zoë 1.png", "album/zoë 1.png", "link.png", "album/../link.png"):
        assert await from_path(path, root.with_name("root-2"), root) == PNG
    assert await from_path("link.png", root / "up/root") == PNG


async def test_a_path_outside_the_roots_reads_like_a_missing_one(root):
    outside = ["../outside.png", "out.png", "up/outside.png", "../root-2/beside.png"]
    for path in (*outside, root.parent / "outside.png", "none.png", "loop", "a\0b", "x" * 5000):
        with pytest.raises(BridgeError, match=r"images\[0\]: there is no such file in server"):
            await from_path(path, root)
    with pytest.raises(BridgeError, match="reads no image from a path"):
        await from_path(root / "link.png")


async def test_only_regular_files_of_a_bounded_size_are_read(root):
    with (root / "huge.png").open("wb") as file:
        file.truncate(images.MAX_IMAGE_BYTES + 1)
    with pytest.raises(BridgeError, match="larger than 32 MiB"):
        await from_path("huge.png", root)
    getattr(os, "mkfifo", os.mkdir)(root / "pipe")
    for name in ("pipe", "album"):
        with pytest.raises(BridgeError, match=r"not a regular file|cannot be read"):
            await from_path(name, root)
