"""Attention's tiles, the keys that it leaves out, and the graphs in which it is found."""

import numpy as np
import pytest
from helpers import assert_close, node, noise, onnx_model, onnxruntime_run

import gcrt
from gcrt.gl.limits import Pick
from gcrt.kernels.products import attention

LOWEST = np.finfo(np.float32).min
TOKENS = 70
SPELT_OUT = [
    node("Transpose", "k", "kt", perm=[0, 1, 3, 2]),
    node("MatMul", "q,kt", "products"),
    node("Mul", "products,scale", "scaled"),
    node("Add", "scaled,mask", "scores"),
    node("Softmax", "scores", "shares"),
    node("MatMul", "shares,v"),
]


@pytest.fixture(autouse=True)
def every_survey_pays(monkeypatch):
    monkeypatch.setattr(attention, "_SURVEY_FLOPS", 0)


def operands(tokens=TOKENS, keys=None):
    shapes = {"q": (tokens, 12), "k": (keys or tokens, 12), "v": (keys or tokens, 6)}
    return {name: noise(1, 2, *shape, seed=ord(name)) for name, shape in shapes.items()}


def window(hidden, tokens=TOKENS):
    return np.where(np.tri(tokens) - np.tri(tokens, k=-20), 0, hidden).astype(np.float32)


def shaders(model, feeds):
    return [step.kernel.shader for step in model.plan(feeds).steps]


def assert_same(got, want):
    np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-5)


def in_float64(q, k, v, mask):
    with np.errstate(all="ignore"):
        scores = q.astype(np.float64) @ k.swapaxes(-1, -2) / 4 + mask
        weights = np.exp(scores - scores.max(-1, keepdims=True)).astype(np.float32)
        return (weights[..., None] * v[..., None, :, :]).sum(-2) / weights.sum(-1, keepdims=True)


@pytest.mark.parametrize(
    ("family", "pick", "hidden"),
    [
        ("software", None, -1e4),
        ("mali", None, -np.inf),
        ("nvidia", Pick("attention_tiled", (2, 8, 4, 2, 1)), LOWEST),
        ("nvidia", Pick("attention_tiled", (2, 16, 2, 4, 3)), -1e9),
    ],
)
def test_hidden_keys_are_left_out_only_where_that_changes_nothing(family, pick, hidden, scheduler_of_family):
    feeds, scheduler, mask = operands(), scheduler_of_family(family), window(hidden)
    if pick:
        scheduler.device.tiles[f"attention (1, 2, {TOKENS}, {TOKENS}) 12 6"] = pick
    model = gcrt.load(onnx_model(SPELT_OUT, feeds, {"scale": np.float32(0.25), "mask": mask}), scheduler=scheduler)
    survey, main, *merge = shaders(model, feeds)
    assert survey == "attention_survey" and (not pick or (main, bool(merge)) == (pick.variant, pick.tile[-1] > 1))

    for name, edge in (("v", 1.0), ("v", np.nan), ("v", np.inf), ("k", np.nan), ("k", 1e7), ("q", 1e7)):
        changed = feeds | {name: feeds[name].copy()}
        changed[name][0, 1, 45, 3] = edge
        assert_same(model.run(changed)["y"], in_float64(**changed, mask=mask))


def test_a_mask_that_is_an_input_may_hide_anything():
    feeds = operands() | {"mask": window(-np.inf)}
    model = gcrt.load(onnx_model(SPELT_OUT, feeds, {"scale": np.float32(0.25)}))
    assert shaders(model, feeds)[:2] == ["attention_reach", "attention_survey"]
    odd = window(-np.inf)
    odd[3], odd[9, 60], odd[20, 66], odd[40] = -np.inf, np.nan, 0, odd[40] - 30
    for mask in (window(-np.inf), window(-20), window(-6e4).T.copy(), odd):
        assert_same(model.run(feeds | {"mask": mask})["y"], in_float64(**feeds | {"mask": mask}))


def test_a_bias_that_hides_nothing_needs_no_survey():
    feeds = operands()
    model = gcrt.load(onnx_model(SPELT_OUT, feeds, {"scale": np.float32(0.25), "mask": noise(TOKENS, TOKENS)}))
    assert len(shaders(model, feeds)) == 1


def test_causal_layers_of_open_length_leave_out_keys():
    shapes = {name: (1, 2, "tokens", x.shape[-1]) for name, x in operands().items()}
    data = onnx_model([node("Attention", "q,k,v", is_causal=1)], shapes, opset=23)
    model = gcrt.load(data)
    for feeds in map(operands, (TOKENS, 3, 131)):
        assert_close(model.run(feeds)["y"], *onnxruntime_run(data, feeds))
        assert "attention_survey" in shaders(model, feeds)


@pytest.mark.parametrize("is_open", [False, True])
def test_groups_share_out_the_keys_of_one_query(is_open, scheduler_of_family):
    shapes = {name: x.shape for name, x in operands(1, 1500).items()}
    if is_open:
        shapes |= {"k": (1, 2, "keys", 12), "v": (1, 2, "keys", 6)}
    data = onnx_model([node("Attention", "q,k,v")], shapes, opset=23)
    model = gcrt.load(data, scheduler=scheduler_of_family("nvidia"))
    for keys in (1500, 2, 2100) if is_open else (1500,):
        feeds = operands(1, keys)
        assert_close(model.run(feeds)["y"], *onnxruntime_run(data, feeds))
        assert shaders(model, feeds) == ["attention", "attention_merge"]


def test_heads_that_share_keys_share_a_group(scheduler_of_family):
    feeds = operands(1, 400) | {"q": noise(1, 6, 1, 12), "mask": noise(1, 6, 1, 400)}
    data = onnx_model([node("Attention", "q,k,v,mask")], feeds, opset=23)
    model = gcrt.load(data, scheduler=scheduler_of_family("adreno"))
    assert_close(model.run(feeds)["y"], *onnxruntime_run(data, feeds))
    assert "#define ROWS 3\n" in model.plan(feeds).steps[-1].kernel.source.text


@pytest.mark.parametrize("softmax_is_regrouped", [False, True])
def test_scales_and_regrouped_windows_join_the_one_dispatch(softmax_is_regrouped):
    ending = [node("Softmax", "masked", "grouped_shares"), node("Reshape", "grouped_shares,flat", "shares")]
    if not softmax_is_regrouped:
        ending = [node("Reshape", "masked,flat", "scores"), node("Softmax", "scores", "shares")]
    nodes = [
        node("Mul", "q,scale", "scaled_q"),
        node("Mul", "k,scale", "scaled_k"),
        node("MatMul", "scaled_q,scaled_k", "products"),
        node("Add", "products,bias", "biased"),
        node("Reshape", "biased,windows", "grouped"),
        node("Add", "grouped,mask", "masked"),
        *ending,
        node("MatMul", "shares,v"),
    ]
    weights = {
        "scale": np.float32(0.6),
        "bias": noise(1, 3, 9, 9),
        "mask": noise(1, 4, 1, 9, 9),
        "windows": np.int64([2, 4, 3, 9, 9]),
        "flat": np.int64([8, 3, 9, 9]),
    }
    feeds = {"q": noise(8, 3, 9, 4), "k": noise(8, 3, 4, 9), "v": noise(8, 3, 9, 5)}
    data = onnx_model(nodes, feeds, weights)
    model = gcrt.load(data)
    assert_close(model.run(feeds)["y"], *onnxruntime_run(data, feeds))
    assert len(shaders(model, feeds)) == 1
