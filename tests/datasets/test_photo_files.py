"""Image files as they really are: the loader's pixels are held to Pillow's."""

import os
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from support.photos import centre_crop, check, encode, load, load_images, picture, tree
from support.program import refusal, write


def ycck():
    """Pillow writes no YCCK, but a CMYK file that says it is YCCK is a sound one."""
    data = bytearray(encode(picture().convert("CMYK")))
    data[data.index(b"Adobe") + 11] = 2
    return bytes(data)


def png(width, height, rows, depth=8, interlace=0):
    def chunk(kind, body):
        return (
            struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))
        )

    header = struct.pack(">IIBBBBB", width, height, depth, 2, 0, 0, interlace)
    data = zlib.compress(b"".join(b"\0" + row.tobytes() for row in rows))
    return (
        b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", data) + chunk(b"IEND", b"")
    )


def interlaced_png():
    pixels = np.array(picture())
    passes = [(0, 0, 8, 8), (0, 4, 8, 8), (4, 0, 8, 4), (0, 2, 4, 4), (2, 0, 4, 2), (0, 1, 2, 2)]
    parts = [pixels[y::down, x::across] for y, x, down, across in [*passes, (1, 0, 2, 1)]]
    return png(90, 70, [row for part in parts for row in part], interlace=1)


def rotated_by_exif():
    exif = Image.Exif()
    exif[0x0112] = 6
    return encode(picture(), exif=exif)


def inks():
    black = picture(seed=1).split()[0]
    return Image.merge("CMYK", [*picture().split(), black])


SOUND = {
    "4:2:0": (lambda: encode(picture(91, 67)), "JPEG"),
    "4:2:2": (lambda: encode(picture(), subsampling=1), "JPEG"),
    "4:4:4": (lambda: encode(picture(), subsampling=0), "JPEG"),
    "rgb": (lambda: encode(picture(), keep_rgb=True, subsampling=0), "JPEG"),
    "restarts": (lambda: encode(picture(), restart_marker_blocks=2), "JPEG"),
    "exif": (rotated_by_exif, "JPEG"),
    "trailer": (lambda: encode(picture()) + b"a phone's video" * 99, "JPEG"),
    "padding": (lambda: encode(picture()).replace(b"\xff\xda", b"\0\0\xff\xda"), "JPEG"),
    "one pixel": (lambda: encode(picture(1, 1)), "JPEG"),
    "tiny": (lambda: encode(picture(3, 5)), "JPEG"),
    "wide": (lambda: encode(picture(900, 2)), "JPEG"),
    "tall": (lambda: encode(picture(17, 700)), "JPEG"),
    "grey": (lambda: encode(picture().convert("L")), "grey JPEG"),
    "cmyk": (lambda: encode(inks()), "CMYK JPEG"),
    "ycck": (ycck, "YCCK JPEG"),
    "progressive": (lambda: encode(picture(200, 70), progressive=True), "progressive JPEG"),
    "png": (lambda: encode(picture(700, 500), "PNG"), "PNG"),
    "alpha": (lambda: encode(Image.merge("RGBA", inks().split()), "PNG"), "PNG"),
    "grey alpha": (lambda: encode(Image.merge("LA", inks().split()[2:]), "PNG"), "PNG"),
    "palette": (lambda: encode(picture().convert("P"), "PNG", transparency=3), "PNG"),
    "one bit": (lambda: encode(picture().convert("1"), "PNG"), "PNG"),
    "sixteen bits": (
        lambda: png(90, 70, (np.array(picture(), int) * 256).astype(">u2"), 16),
        "PNG",
    ),
    "interlaced": (interlaced_png, "PNG"),
}


@pytest.mark.parametrize(("make", "kind"), SOUND.values(), ids=SOUND)
def test_every_kind_of_file_looks_as_in_pillow(make, kind):
    path = write("photos/a/image.JPEG", make())
    assert np.abs(load("photos")[1][0] - centre_crop(path)).max() <= 1
    assert check("photos")["kinds"] == {kind: 1}


@pytest.mark.parametrize("name", ["cmyk-1", "gray", "progressive", "restarts"])
def test_other_encoders_files_look_as_their_pngs(test_data, name):
    write("photos/a/image.jpg", (test_data / f"jpeg/{name}.jpg").read_bytes())
    expected = centre_crop(test_data / f"jpeg/{name}.png")
    assert np.abs(load("photos")[1][0] - expected).max() <= 3


@pytest.mark.parametrize("size", [(301, 403), (803, 601), (3001, 2003)])
@pytest.mark.parametrize("progressive", [False, True])
def test_decoding_at_reduced_scale_changes_little(size, progressive):
    path = write("photos/a/image.jpg", encode(picture(*size), progressive=progressive))
    difference = np.abs(load("photos")[1][0] - centre_crop(path))
    assert difference.mean() < 0.7
    assert difference.max() <= 5


@pytest.mark.parametrize("subsampling", [0, 1, 2])
@pytest.mark.parametrize("progressive", [False, True])
def test_a_crop_decoded_alone_is_the_crop_of_the_whole(subsampling, progressive):
    data = encode(picture(211, 157), subsampling=subsampling, progressive=progressive)
    whole = Image.open(write("image.jpg", data))
    random = np.random.default_rng(0)
    for flip in [0, 1] * 10:
        width, height = random.integers(1, 74, 2)
        left, top = random.integers(212 - width), random.integers(158 - height)
        crop = load_images("image.jpg", 37, left, top, width, height, flip)
        box = (left, top, left + width, top + height)
        expected = np.array(whole.resize((37, 37), Image.BILINEAR, box), int)
        actual = np.frombuffer(crop, np.uint8).reshape(37, 37, 3)
        assert np.abs(actual[:, :: -1 if flip else 1] - expected).max() <= 1, box


def claiming(width, height):
    data = encode(picture())
    return data.replace(struct.pack(">HH", 70, 90), struct.pack(">HH", height, width), 1)


def with_many_scans():
    data = encode(picture(), progressive=True)
    start = data.index(b"\xff\xda")
    end = data.index(b"\xff\xc4", start)
    return data[:start] + data[start:end] * 100 + data[end:]


def with_a_whole_thumbnail_cut_short():
    return encode(picture(), comment=encode(picture(8, 8)))[:-20]


DAMAGED = {
    "empty": (lambda: b"", "empty"),
    "page": (lambda: b"\r\n<!DOCTYPE html>", "HTML"),
    "text": (lambda: b"not found", "not a JPEG or PNG"),
    "webp": (lambda: encode(picture(), "WEBP"), "WebP"),
    "cut header": (lambda: encode(picture())[:100], "truncated"),
    "cut below the crop": (lambda: encode(picture(60, 400))[:-20], "truncated"),
    "cut with thumbnail": (with_a_whole_thumbnail_cut_short, "truncated"),
    "cut progressive": (lambda: encode(picture(), progressive=True)[:-99], "truncated"),
    "cut and closed": (lambda: encode(picture())[:900] + b"\xff\xd9", "premature end"),
    "cut png": (lambda: encode(picture(60, 400), "PNG")[:-99], "truncated"),
    "changed png": (lambda: encode(picture(), "PNG").replace(b"\x11", b"\x12"), "damaged PNG"),
    "no pixels": (lambda: claiming(0, 0), "damaged"),
    "huge": (lambda: claiming(12000, 12000), "12000x12000 is past the limit of 134217728 pixels"),
    "long": (lambda: claiming(65535, 1), "limit of 65500"),
    "huge png": (lambda: png(2**31 - 1, 2**31 - 1, []), "past the limit"),
    "many scans": (with_many_scans, "limit of 100 scans"),
}


@pytest.mark.parametrize(("make", "cause"), DAMAGED.values(), ids=DAMAGED)
def test_a_bad_image_is_named(make, cause):
    write(Path(tree("a/1.jpg", "b/1.jpg"), "b/bad.jpg"), make())
    [bad] = check("photos", status=2)["bad_files"]
    assert bad["path"] == "photos/b/bad.jpg"
    assert cause in bad["cause"]
    line = refusal(
        "run", "mnist-mlp", "--data=photos", "--mode=infer", "--device=cpu", "--threads=1"
    )
    assert f"photos/b/bad.jpg: {bad['cause']}" in line


def test_check_finds_damage_that_a_crop_would_miss():
    write("photos/a/1.jpg", encode(picture(60, 400))[:-200] + b"\xff\xd9")
    assert "premature end" in check("photos", status=2)["bad_files"][0]["cause"]


def test_what_is_no_image_file_is_named_without_being_read():
    tree("a/1.jpg")
    os.mkfifo("pipe")
    with open("photos/a/5.jpg", "wb") as sparse:
        sparse.truncate(2**40)
    for name, target in (("2.jpg", "../../pipe"), ("3.jpg", "absent"), ("4.jpg", "4.jpg")):
        Path("photos/a", name).symlink_to(target)
    causes = [bad["cause"] for bad in check("photos", status=2)["bad_files"]]
    expected = ["not a regular file", "No such file", "symbolic links", "larger than the limit"]
    assert all(part in cause for part, cause in zip(expected, causes, strict=True))
