import numpy as np
import pytest
from PIL import ExifTags, Image

import gcrt

PIXELS = np.random.default_rng(0).integers(0, 256, (2, 3, 3), np.uint8)


def test_a_photo_is_turned_upright(tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6  # a viewer turns it clockwise
    Image.fromarray(PIXELS).save(tmp_path / "photo.png", exif=exif)
    np.testing.assert_array_equal(gcrt.read_photo(tmp_path / "photo.png"), np.rot90(PIXELS, -1), strict=True)


def test_16_bit_grey_becomes_rgb_bytes(tmp_path):
    Image.fromarray(np.uint16([[0, 100 * 257, 65535]])).save(tmp_path / "photo.png")
    assert gcrt.read_photo(tmp_path / "photo.png").tolist() == [[[0] * 3, [100] * 3, [255] * 3]]


def test_a_missing_file_is_gcrts_error(tmp_path):
    with pytest.raises(gcrt.InvalidArgumentError, match="cannot read the image"):
        gcrt.read_photo(tmp_path / "missing.png")
