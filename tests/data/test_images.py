import pickle
import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageOps

from detlab.data.images import ImageFiles, check_size, decode, pixels_of, upright_size
from detlab.errors import DetlabError


def upright_picture():
    pixels = np.zeros((40, 64, 3), np.uint8)
    pixels[8:16, 16:32] = (255, 0, 0)
    return pixels


def save_turned(path, orientation):
    """Stored so that a viewer shows `upright_picture`."""
    undo = {6: 8, 8: 6}.get(orientation, orientation)
    image = Image.fromarray(upright_picture())
    image.getexif()[0x0112] = undo
    exif = Image.Exif()
    exif[0x0112] = orientation
    ImageOps.exif_transpose(image).save(path, exif=exif, quality=100, subsampling=0)
    return path


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_patch_stays_in_its_box_under_every_orientation(tmp_path, orientation, suffix):
    path = tmp_path / f"a.{suffix}"
    if suffix == "tif":
        with Image.open(save_turned(tmp_path / "a.png", orientation)) as stored:
            Image.fromarray(np.asarray(stored)).save(path, tiffinfo={0x0112: orientation})
    else:
        save_turned(path, orientation)
    assert upright_size(path) == (40, 64)
    with Image.open(path) as image:
        for pixels in (decode(path), decode(path, declared=(40, 64)), pixels_of(image)):
            assert np.array_equal(pixels[..., 0] > 128, upright_picture()[..., 0] > 128)


def test_labels_that_declare_the_stored_size_get_the_stored_pixels(tmp_path):
    path = save_turned(tmp_path / "a.jpg", 6)
    check_size(path, (64, 40))
    assert decode(path, declared=(64, 40)).shape == (64, 40, 3)


@pytest.mark.parametrize("read", [decode, check_size])
def test_a_size_that_fits_neither_way_is_an_error(tmp_path, read):
    with pytest.raises(DetlabError, match=r"a\.jpg is 64x40 but its labels say 50x30"):
        read(save_turned(tmp_path / "a.jpg", 6), (30, 50))


@pytest.mark.parametrize("orientation", [1, 6])
def test_a_jpeg_is_decoded_no_larger_than_needed(tmp_path, orientation):
    path = save_turned(tmp_path / "a.jpg", orientation)
    assert decode(path, (40, 64), at_least=(10, 16)).shape == (10, 16, 3)
    assert decode(path, (40, 64), at_least=(11, 16)).shape == (20, 32, 3)


@pytest.mark.parametrize(
    "options", [{}, {"progressive": True}, {"icc_profile": b"x" * 5000}, {"comment": "hi"}]
)
def test_the_header_gives_the_size(tmp_path, options):
    Image.new("RGB", (300, 17)).save(tmp_path / "a.jpg", **options)
    assert upright_size(tmp_path / "a.jpg") == (17, 300)


@pytest.mark.parametrize("mode", ["L", "LA", "P", "RGBA", "CMYK", "I;16", "F"])
def test_every_mode_gives_the_same_picture(tmp_path, mode):
    grey = np.arange(256, dtype=np.uint8).reshape(16, 16)
    deep = {"I;16": grey.astype(np.uint16) * 257, "F": grey.astype(np.float32) / 255}
    image = Image.fromarray(deep[mode]) if mode in deep else Image.fromarray(grey).convert(mode)
    image.save(path := tmp_path / ("a.tif" if mode in ("CMYK", "F") else "a.png"))
    assert np.array_equal(decode(path), np.dstack([grey] * 3))


def test_deep_images_keep_their_shades(tmp_path):
    def shades(values, **options):
        Image.fromarray(np.array([values], np.uint16)).save(tmp_path / "a.png")
        return decode(tmp_path / "a.png", **options)[0, :, 0].tolist()

    assert shades([0, 200, 1000, 30000, 65535]) == [0, 1, 4, 117, 255]
    assert shades(np.linspace(0, 4095, 256).round()) == list(range(256))
    assert shades([6000, 7000, 7200, 8000, 9000], pixel_range=(7000, 8000)) == [0, 0, 51, 255, 255]


def test_transparent_pixels_lose_their_hidden_colour(tmp_path):
    Image.new("RGBA", (2, 2), (200, 0, 0, 0)).save(tmp_path / "a.png")
    assert (decode(tmp_path / "a.png") == 255).all()


@pytest.mark.parametrize(
    ("share", "cause"), [(0.5, "truncated"), (0, "empty or not an image"), (None, "missing")]
)
def test_an_unreadable_image_is_named(tmp_path, share, cause):
    path = tmp_path / "a.jpg"
    if share is not None:
        Image.fromarray(np.random.default_rng(0).integers(0, 255, (64, 64, 3), np.uint8)).save(path)
        path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(DetlabError, match=rf"a\.jpg.*{cause}"):
        decode(path)


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [25_000, 100_000])
def test_too_many_pixels_are_refused_from_the_header(tmp_path, side):
    Image.new("L", (1, 1)).save(path := tmp_path / "a.png")
    content = path.read_bytes()
    header = b"IHDR" + struct.pack(">II", side, side) + content[24:29]
    path.write_bytes(content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:])
    for read in (decode, upright_size):
        with pytest.raises(DetlabError, match="more than 500,000,000 pixels"):
            read(path)


def test_image_files_survive_being_sent_to_a_worker(tmp_path):
    path = save_turned(tmp_path / "猫.png", 1)
    images = pickle.loads(pickle.dumps(ImageFiles.of([str(path)], np.array([[40, 64]], np.int32))))
    assert images.name(0) == str(path)
    assert np.array_equal(images.read(0), upright_picture())
