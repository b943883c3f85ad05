"""Translators of the custom operators with which TensorFlow's keyword spotters start."""

from typing import NamedTuple

import numpy as np

from ...compiler.nodes import Tensor, constant
from ...compiler.size_limits import require_reasonable
from ...core.errors import require
from ...core.types import F32, Spec, next_power_of_two
from ...layers import fourier
from ...layers.windows import windows_along
from .builder import TFLiteBuilder
from .custom import read_settings
from .registry import Translators

translates = Translators()

_QUIETEST_BAND = 1e-12  # keeps the logarithm of silence finite


class _Framing(NamedTuple):
    """The options of AudioSpectrogram, named as in the file."""

    window_size: int
    stride: int
    magnitude_squared: bool = False


class _Bands(NamedTuple):
    """The options of Mfcc, named as in the file."""

    upper_frequency_limit: float
    filterbank_channel_count: int
    dct_coefficient_count: int
    lower_frequency_limit: float = 0.0


@translates("AudioSpectrogram")
def spectrogram(b: TFLiteBuilder, sound: Tensor, *, custom_options: bytes) -> Tensor:
    """TensorFlow's custom operator."""
    length, stride, is_squared = read_settings(_Framing, custom_options)
    require(sound.rank == 2, f"a sound has the shape (samples, channels), not {sound.shape}")
    require(length >= 2, f"a window needs at least 2 samples, not {length}")
    frames = windows_along(b, b.transpose(sound, (1, 0)), 1, length, stride)
    hann = b.map(lambda tap: (tap * (np.pi / length)).apply("sin"), b.iota(length, F32))
    tapered = b.map(lambda sample, root: sample * (root * root), frames, hann)
    padded = next_power_of_two(length)
    spectrum = fourier.transform(b, b.unsqueeze(b.with_length(tapered, -1, padded), [-1]), padded // 2 + 1)
    power = b.map(lambda real, imaginary: real * real + imaginary * imaginary, *b.parts(spectrum))
    return power if is_squared else b.apply("sqrt", power)


@translates("Mfcc")
def cepstrum(b: TFLiteBuilder, power: Tensor, rate: Tensor, *, custom_options: bytes) -> Tensor:
    """TensorFlow's custom operator."""
    bands = read_settings(_Bands, custom_options)
    count = bands.filterbank_channel_count
    kept = bands.dct_coefficient_count
    require(power.rank == 3 and power.shape[2] > 1, f"a spectrogram is (channels, frames, bins), not {power.shape}")
    require(0 < kept <= count, f"{count} bands do not give {kept} coefficients")
    bins = int(power.shape[2])
    require_reasonable(Spec((max(bins, kept), count), F32))

    levels = b.matmul(b.apply("sqrt", power), constant(_mel_filters(bands, bins, int(b.integer(rate))), F32))
    logarithms = b.map(lambda level: level.apply("max", _QUIETEST_BAND).apply("log"), levels)
    cosines = np.cos(np.pi / count * np.outer(np.arange(count) + 0.5, np.arange(kept)))
    return b.matmul(logarithms, constant(np.sqrt(2 / count) * cosines, F32))


def _mel_filters(bands: _Bands, bins: int, rate: int) -> np.ndarray:
    """Return triangles (bins, bands) that are evenly spaced in mels. LiteRT cuts the limits to whole hertz."""
    low, high = np.trunc([bands.lower_frequency_limit, bands.upper_frequency_limit])
    hertz_per_bin = rate / 2 / (bins - 1)
    require(
        0 <= low < high < bins * hertz_per_bin,
        f"bands from {low:g} to {high:g} Hz do not fit a sample rate of {rate}; they must end by half of it",
    )
    corners, spacing = np.linspace(_mels(low), _mels(high), bands.filterbank_channel_count + 2, retstep=True)
    distances = abs(_mels(np.arange(bins)[:, None] * hertz_per_bin) - corners[1:-1])
    filters = np.maximum(1 - distances / spacing, 0)
    filters[: int(low / hertz_per_bin + 1.5)] = 0  # the bin nearest to the lower limit is left out too
    filters[int(high / hertz_per_bin) + 1 :] = 0
    return filters


def _mels(hertz: np.ndarray) -> np.ndarray:
    return 1127 * np.log1p(hertz / 700)
