import acl_reference as reference
import numpy as np
import pytest
from functions.harness import FLOATS, OUT, VARIANTS, act, check, integers, run
from helpers import assert_close, noise

import gcrt
from gcrt import ConvertPolicy, GCSubTensor, GCTensor

ACTIVATIONS = [function.name for function in gcrt.ActivationFunction]
EXTREMES = [np.nan, -1e4, -100, -20, -3, -1e-6, 0, 1e-6, 0.5, 3, 20, 100, 1e4]


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_activation_is_right_for_each_element_and_passes_nan_on(name):
    x = np.float32(EXTREMES)
    got = run(gcrt.GCActivationLayer, x, OUT, act(name, 1.5, 0.25)).numpy()
    np.testing.assert_allclose(got, reference.activation(x, name, 1.5, 0.25), rtol=1e-5, atol=1e-30)


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_activation_of_halves_in_a_view(name):
    x = abs(noise(3, 5)) if name == "SQRT" else 3 * noise(3, 5)
    x = x.astype(np.float16)
    check(gcrt.GCActivationLayer, x, OUT, act(name, 2, -1), want=reference.activation(x, name, 2, -1), place="strided")


@pytest.mark.parametrize("dtype", FLOATS)
def test_activation_in_place(dtype):
    x = noise(7).astype(dtype)
    tensor, function = GCTensor.from_numpy(x), gcrt.GCActivationLayer()
    function.configure(tensor, None, act("LINEAR", 2, 0))
    function.run()
    function.run()
    assert len(function.kernels) == 1
    np.testing.assert_array_equal(tensor.numpy(), 4 * x)


@pytest.mark.parametrize(("dtype", "place"), VARIANTS)
@pytest.mark.parametrize(("first", "second"), [((1,), (1,)), ((2, 3, 5), (2, 3, 5)), ((8, 1), (3, 1, 16))])
def test_float_arithmetic_broadcasts(first, second, dtype, place):
    a, b = noise(*first).astype(dtype), noise(*second, seed=1).astype(dtype)
    x = reference.wide(a)
    check(gcrt.GCPixelWiseMultiplication, a, b, OUT, 1 / 255, act("ABS"), want=abs(x * b / 255), place=place)
    check(gcrt.GCArithmeticAddition, a, b, OUT, ConvertPolicy.WRAP, act("SQUARE"), want=(x + b) ** 2, place=place)
    check(gcrt.GCAbsoluteDifference, a, b, OUT, want=abs(x - b), place=place)


@pytest.mark.parametrize(
    ("function", "formula"),
    [
        (gcrt.GCPixelWiseMultiplication, np.multiply),
        (gcrt.GCArithmeticAddition, np.add),
        (gcrt.GCAbsoluteDifference, lambda a, b: abs(a - b)),
    ],
)
def test_nan_and_infinity_behave_as_in_numpy(function, formula):
    a, b = np.meshgrid(*[np.float32([np.nan, np.inf, -np.inf, 0, 2])] * 2)
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(run(function, a, b, OUT).numpy(), formula(a, b))


@pytest.mark.parametrize("policy", ConvertPolicy)
@pytest.mark.parametrize(
    ("first", "second", "result", "place"),
    [
        (np.uint8, np.uint8, np.uint8, "dense"),
        (np.uint8, np.uint8, np.uint8, "strided"),
        (np.uint8, np.uint8, np.int16, "dense"),
        (np.int16, np.uint8, np.int16, "padded"),
        (np.int16, np.int16, np.int16, "strided"),
        (np.int32, np.int32, np.int32, "dense"),
    ],
)
def test_integer_addition_wraps_or_saturates(first, second, result, place, policy):
    a, b = integers(first, 7, 9), integers(second, 7, 9, seed=1)
    total, limits = a.astype(np.int64) + b, np.iinfo(result)
    want = total if policy is ConvertPolicy.WRAP else total.clip(limits.min, limits.max)
    check(gcrt.GCArithmeticAddition, a, b, OUT, policy, want=want, dtype=result, place=place)


@pytest.mark.parametrize(("dtype", "place"), [(np.uint8, "dense"), (np.uint8, "strided"), (np.int16, "dense")])
def test_absolute_difference_of_integers_does_not_wrap(dtype, place):
    a, b = integers(dtype, 5, 7), integers(dtype, 5, 7, seed=1)[::-1]
    want = np.minimum(abs(a.astype(int) - b), np.iinfo(dtype).max)
    check(gcrt.GCAbsoluteDifference, a, b, OUT, want=want, place=place)


@pytest.mark.parametrize("dtype", [np.float16, np.uint8])
def test_neighbouring_views_that_share_words_do_not_race(dtype):
    """Three functions write interleaved columns of one tensor, each column narrower than a word."""
    x = integers(np.uint8, 3, 4001, 1).astype(dtype)
    whole, zero = GCTensor.from_numpy(np.zeros((4001, 3), dtype)), np.zeros(1, dtype)
    for column, values in enumerate(x):
        run(gcrt.GCArithmeticAddition, values, zero, GCSubTensor(whole, (4001, 1), (0, column)))
    np.testing.assert_array_equal(whole.numpy(), np.concatenate(x, axis=1))


def test_output_that_partly_overlaps_an_input():
    x = noise(3001)
    whole = GCTensor.from_numpy(x)
    head, tail = GCSubTensor(whole, (3000,), (0,)), GCSubTensor(whole, (3000,), (1,))
    run(gcrt.GCPixelWiseMultiplication, head, head, tail)
    assert_close(whole.numpy(), np.concatenate([x[:1], x[:-1] ** 2]))


def test_output_that_holds_the_broadcast_input():
    x = noise(300, 8)
    whole = GCTensor.from_numpy(x)
    run(gcrt.GCArithmeticAddition, whole, GCSubTensor(whole, (8,), (0, 0)), whole)
    assert_close(whole.numpy(), x + x[0])


@pytest.mark.parametrize("shape", [(), (0,), (2, 0, 3), (2, 1, 2, 1, 2, 3)])
def test_scalars_empty_tensors_and_six_dimensions(shape):
    x = np.asarray(noise(*shape))
    assert_close(run(gcrt.GCPixelWiseMultiplication, x, x, OUT, 2).numpy(), np.asarray(2 * x * x))


class TestDropout:
    @staticmethod
    def masks(seed, runs, shape=(101, 99), ratio=0.3):
        mask, function = GCTensor(), gcrt.GCDropoutLayer()
        function.configure(GCTensor.from_numpy(noise(*shape)), mask, GCTensor(), ratio, True, seed=seed)
        return np.array([function.run() or mask.numpy() for _ in range(runs)])

    def test_masks_are_fresh_fair_and_independent(self):
        masks = np.concatenate([self.masks(seed, 3) for seed in (0, 1, 2**40, None)])
        assert set(np.unique(masks)) == {0, 1}
        np.testing.assert_allclose(masks.mean((1, 2)), 0.7, atol=0.03)
        rows = [*masks.reshape(len(masks), -1), np.roll(masks[0].ravel(), 1), np.roll(masks[0].ravel(), 4)]
        np.testing.assert_allclose(np.corrcoef(rows), np.eye(len(rows)), atol=0.06)

    def test_a_seed_fixes_the_sequence(self):
        np.testing.assert_array_equal(self.masks(7, 2), self.masks(7, 2))
        assert (self.masks(None, 1) != self.masks(None, 1)).any()

    @pytest.mark.parametrize(("dtype", "place"), VARIANTS)
    def test_forward_and_backward_apply_one_mask(self, dtype, place):
        x, mask = noise(3, 7).astype(dtype), self.masks(5, 1, (3, 7))[0].astype(dtype)
        want = reference.wide(x) * mask / 0.7
        check(gcrt.GCDropoutLayer, x, GCTensor(), OUT, 0.3, True, seed=5, want=want, place=place)
        check(gcrt.GCDropoutLayer, x, mask, OUT, 0.3, False, want=want, place=place)

    def test_ratio_zero_keeps_everything(self):
        assert self.masks(0, 1, ratio=0).all()
