"""The translators of every TFLite operator that gcrt has."""

from . import (
    audio,
    control,
    detection,
    elementwise,
    exact,
    indexing,
    landmarks,
    products,
    random,
    recurrent,
    reductions,
    sampling,
    scattering,
    selecting,
    shapes,
    signals,
    stablehlo,
    unpooling,
)
from .registry import Translators

TRANSLATORS = Translators(
    audio.translates,
    control.translates,
    detection.translates,
    elementwise.translates,
    indexing.translates,
    landmarks.translates,
    products.translates,
    random.translates,
    recurrent.translates,
    reductions.translates,
    sampling.translates,
    scattering.translates,
    selecting.translates,
    shapes.translates,
    signals.translates,
    stablehlo.translates,
    unpooling.translates,
)
EXACT = Translators(exact.exact, products.exact, reductions.exact, sampling.exact, shapes.exact)
