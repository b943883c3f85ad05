"""The operators of onnxruntime's optimizers and quantizers, against onnxruntime."""

import numpy as np
import pytest
from helpers import assert_close, assert_matches_onnxruntime, node, noise, onnxruntime_run
from onnx import TensorProto, helper
from onnx_nodes import check, single

import gcrt
from gcrt.compiler.ops.packed import PackedMatMul

I32, I64 = np.int32, np.int64
INT4, UINT4 = map(helper.tensor_dtype_to_np_dtype, (TensorProto.INT4, TensorProto.UINT4))
random = np.random.default_rng


def codes(*shape, high=256, dtype=np.uint8):
    return random(shape).integers(0, high, shape).astype(dtype)


def test_gelus_and_norms():
    x, vector = noise(2, 3, 8), noise(8)
    check("Gelu", x)
    check("BiasGelu", x, vector)
    check("FastGelu", x, vector)
    check("QuickGelu", x, alpha=1.5)
    check("SimplifiedLayerNormalization", x, vector, domain="", epsilon=0.1)
    check("SkipLayerNormalization", x, x[:1], vector, -vector, noise(8, seed=1), fed=(0, 1), results=(1, 0, 0, 1))
    check("SkipSimplifiedLayerNormalization", x, x[::-1], vector, fed=(0, 1), results=(1, 0, 0, 1), epsilon=0.1)


@pytest.mark.parametrize("is_whole", [True, False])
def test_embed_layer_normalization(is_whole):
    tokens, mask = codes(2, 5, high=9, dtype=I32), I32([[1, 1, 1, 0, 0], [1] * 5])
    segments, table, mask, places = (tokens % 2, noise(2, 8), mask, tokens % 7) if is_whole else [None] * 4
    operands = tokens, segments, noise(9, 8), noise(7, 8), table, noise(8), noise(8, seed=1), mask, places
    check("EmbedLayerNormalization", *operands, fed=(0, 1, 7, 8), results=3)


def test_fused_products():
    x, weights = noise(1, 4, 6, 5), noise(4, 2, 3, 3)
    geometry = {"pads": [1] * 4, "group": 2}
    check("FusedConv", x, weights, noise(4), x, fed=(0, 3), activation="Relu", **geometry)
    check("FusedConv", x, weights, activation="HardSigmoid", activation_params=[0.1, 0.4], **geometry)
    check("FusedConv", x, weights, activation="Clip", activation_params=[-1.0, 2.0], **geometry)
    check("FusedGemm", noise(3, 4), noise(5, 4), noise(5), transB=1, activation="LeakyRelu", activation_alpha=0.2)
    check("FusedMatMul", noise(5, 2, 3, 4), noise(2, 3, 6, 5), transA=1, transBatchA=1, transB=1, alpha=0.5)


@pytest.mark.parametrize(
    ("activation", "parameters"),
    [
        ("Elu", {"activation_alpha": 0.7}),
        ("Selu", {"activation_alpha": 1.5, "activation_gamma": 1.2}),
        ("Sigmoid", {}),
        ("Softplus", {}),
        ("Softsign", {}),
        ("Tanh", {}),
        ("ThresholdedRelu", {"activation_alpha": 0.3}),
    ],
)
def test_the_activations_that_onnxruntime_fuses_into_a_gemm(activation, parameters):
    check("FusedGemm", noise(3, 4), noise(4, 5), activation=activation, **parameters)


def test_integer_products():
    weights, scales, zeros = codes(16, 6, high=128), abs(noise(6)) / 9, codes(6, high=128)
    check("DynamicQuantizeMatMul", noise(2, 3, 16), weights, scales, zeros, noise(6))
    check("MatMulIntegerToFloat", codes(2, 3, 16), weights, np.float32([0.1]), scales, np.uint8([9]), zeros, noise(6))


MASKS = {
    "none": None,
    "ends": I32([7, 4]),
    "ends and starts": I32([7, 5, 2, 1]),
    "keys": I32([[1, 0, 1, 1, 0, 1, 1], [1] * 7]),
    "scores": codes(2, 7, 7, high=2, dtype=I32) | np.eye(7, dtype=I32),
}


@pytest.mark.parametrize("mask", MASKS)
def test_attention(mask):
    operands = noise(2, 7, 12), noise(12, 32) / 3, noise(32), MASKS[mask], None, noise(1, 2, 7, 7)
    check("Attention", *operands, fed=(0, 3, 5), num_heads=2, qkv_hidden_sizes=[8, 8, 16])


def test_attention_with_a_past():
    operands = noise(2, 3, 8), noise(8, 24) / 3, noise(24), MASKS["keys"], noise(2, 2, 2, 4, 4)
    check("Attention", *operands, fed=(0, 3, 4), results=2, num_heads=2, unidirectional=1, scale=0.3)


def test_multi_head_attention():
    query, key, value, past = noise(2, 3, 8), noise(2, 7, 8), noise(2, 7, 12), noise(2, 2, 4, 4)
    options = {"fed": range(8), "num_heads": 2}
    check("MultiHeadAttention", query, key, value, noise(28), MASKS["keys"], noise(2, 1, 3, 7), **options)
    check("MultiHeadAttention", query, past, -past, **options)
    check(
        "MultiHeadAttention",
        query,
        -query,
        query,
        None,
        None,
        None,
        past,
        -past,
        results=3,
        unidirectional=1,
        **options,
    )
    packed = np.stack([x.reshape(2, 3, 2, 4) for x in (query, -query, 2 * query)], 3)  # which onnxruntime's CPU lacks
    source, feeds = single("MultiHeadAttention", packed, **options)
    (want,) = onnxruntime_run(*single("MultiHeadAttention", query, -query, 2 * query, **options))
    assert_close(gcrt.load(source).run(feeds)["y0"], want)


@pytest.mark.parametrize("held", [None, 0, 3])
def test_unidirectional_attention_with_more_or_fewer_keys_than_queries(held):
    def model_of(queries, keys, **options):
        past = [] if held is None else [None, None, None, noise(2, 2, held, 4), noise(2, 2, held, 4, seed=1)]
        operands = noise(2, queries, 8), noise(2, keys, 8, seed=1), noise(2, keys, 8, seed=2), *past
        return single(
            "MultiHeadAttention", *operands, fed=range(8), results=3, num_heads=2, unidirectional=1, **options
        )

    shapes = {"x0": (2, "queries", 8), "x1": (2, "keys", 8), "x2": (2, "keys", 8)}
    varying = gcrt.load(model_of(2, 2, shapes=shapes)[0])
    for queries, keys in [(4, 4), (3, 7), (6, 2), (1, 5), (3, 1)]:
        source, feeds = model_of(queries, keys)
        for model in (gcrt.load(source), varying):
            assert_close(model.run(feeds)["y0"], onnxruntime_run(source, feeds)[0])


@pytest.mark.parametrize("held", [None, 3])
@pytest.mark.parametrize(("queries", "keys"), [(3, 7), (6, 2)])
def test_standard_causal_attention_with_more_or_fewer_keys_than_queries(queries, keys, held):
    feeds = {"q": noise(2, 4, queries, 4), "k": noise(2, 2, keys, 4, seed=1), "v": noise(2, 2, keys, 4, seed=2)}
    attention = node("Attention", "q,k,v", is_causal=1)
    if held:
        feeds |= {"past_k": noise(2, 2, held, 4, seed=3), "past_v": noise(2, 2, held, 4, seed=4)}
        attention = node("Attention", "q,k,v,,past_k,past_v", "y,keys,values", is_causal=1)
    assert_matches_onnxruntime([attention], feeds, outputs=",".join(attention.output), opset=23)


ANGLES = np.float32(np.outer(range(16), 0.7 ** np.arange(8)))


@pytest.mark.parametrize("interleaved", [0, 1])
def test_rotary_embedding(interleaved):
    options = {"fed": (0, 1), "interleaved": interleaved}
    check("RotaryEmbedding", noise(2, 3, 32), I64([5]), np.cos(ANGLES), np.sin(ANGLES), **options)
    turning = np.cos(ANGLES[:, :4]), np.sin(ANGLES[:, :4])
    places = codes(2, 3, high=16, dtype=I64)
    check("RotaryEmbedding", noise(2, 2, 3, 16), places, *turning, rotary_embedding_dim=8, num_heads=2, **options)


@pytest.mark.parametrize(
    ("new", "held", "lengths", "attributes"),
    [
        (5, 0, [5, 5], {"do_rotary": 1}),
        (1, 4, [5, 5], {"do_rotary": 1, "rotary_interleaved": 1, "softcap": 2.0}),
        (1, 6, [7, 3], {"do_rotary": 1}),
        (3, 4, [7], {"local_window_size": 2, "scale": 0.1}),
        (1, 12, [5], {}),
    ],
)
@pytest.mark.parametrize("is_packed", [False, True])
def test_group_query_attention(new, held, lengths, attributes, is_packed):
    batch = len(lengths)
    parts = [noise(batch, new, 64), noise(batch, new, 32), noise(batch, new, 32, seed=1)]
    parts = [np.concatenate(parts, 2), None, None] if is_packed else parts
    caches = noise(batch, 2, held, 16), noise(batch, 2, held, 16, seed=1)
    angles = (np.cos(ANGLES), np.sin(ANGLES)) if "do_rotary" in attributes else ()
    operands = *parts, *caches, I32(lengths) - 1, I32(max(lengths)), *angles
    check("GroupQueryAttention", *operands, fed=range(7), results=3, num_heads=4, kv_num_heads=2, **attributes)


@pytest.mark.parametrize("do_rotary", [0, 1])
@pytest.mark.parametrize(("queries", "lengths"), [(1, [6, 6]), (1, [6, 3]), (3, [6]), (6, [6]), (2, [4])])
def test_group_query_attention_on_the_keys_of_another_layer(queries, lengths, do_rotary):
    batch = len(lengths)
    parts = noise(batch, queries, 64), noise(batch, 0, 32), noise(batch, 0, 32)
    caches = noise(batch, 2, 6, 16), noise(batch, 2, 6, 16, seed=1)
    operands = *parts, *caches, I32(lengths) - 1, I32(max(lengths)), np.cos(ANGLES), np.sin(ANGLES)
    check("GroupQueryAttention", *operands, fed=range(7), results=3, num_heads=4, kv_num_heads=2, do_rotary=do_rotary)


@pytest.mark.parametrize("keys", [2, 5])
def test_group_query_attention_refuses_another_count_of_new_keys(keys):
    operands = noise(1, 3, 8), noise(1, keys, 8), noise(1, keys, 8), None, None, I32([keys - 1]), I32(keys)
    source, feeds = single("GroupQueryAttention", *operands, num_heads=1, kv_num_heads=1)
    with pytest.raises(gcrt.InvalidArgumentError, match="3 queries need as many new keys"):
        gcrt.load(source).run(feeds)


def test_group_query_attention_keeps_its_cache_as_state():
    def operands(new, held):
        cache = noise(1, 2, held, 16)
        x = noise(1, new, 128, seed=held)
        return x, None, None, cache, -cache, I32([held + new - 1]), I32(held + new), np.cos(ANGLES), np.sin(ANGLES)

    shapes = {"x0": (1, "new", 128), "x3": (1, 2, "held", 16), "x4": (1, 2, "held", 16)}
    options = {"fed": range(7), "results": 3, "shapes": shapes, "num_heads": 4, "kv_num_heads": 2, "do_rotary": 1}
    source, feeds = single("GroupQueryAttention", *operands(3, 0), **options)
    model, compiled = gcrt.load(source, state={"y1": "x3", "y2": "x4"}), []
    given = feeds
    for held in range(3, 12):
        want, *caches = onnxruntime_run(source, feeds)
        assert_close(model.run(given)["y0"], want)
        compiled.append(gcrt.GCScheduler.get().programs.compiled)
        feeds = single("GroupQueryAttention", *operands(1, held), **options)[1] | dict(zip(("x3", "x4"), caches))
        given = {name: feeds[name] for name in ("x0", "x5", "x6")}
    assert compiled[2] == compiled[-1]


@pytest.mark.parametrize("rows", [1, 3, 9])
@pytest.mark.parametrize(
    ("bits", "block", "depth", "has_zeros"),
    [(4, 32, 96, True), (4, 16, 70, False), (8, 32, 64, True), (2, 64, 192, True)],
)
def test_matmul_n_bits(rows, bits, block, depth, has_zeros, es31_min):
    blocks = -(-depth // block)
    zeros = codes(10, -(-blocks * bits // 8)) if has_zeros else None
    operands = noise(1, rows, depth), codes(10, blocks, block * bits // 8), noise(10, blocks), zeros, None, noise(10)
    check("MatMulNBits", *operands, K=depth, N=10, bits=bits, block_size=block, scheduler=es31_min)


@pytest.mark.parametrize("dtype", [np.uint8, INT4, UINT4], ids=str)
@pytest.mark.parametrize("has_zeros", [False, True])
def test_gather_block_quantized(dtype, has_zeros):
    is_packed = dtype is np.uint8
    table, zeros = (codes(9, size // (1 + is_packed), high=256 if is_packed else 16, dtype=dtype) for size in (64, 4))
    operands = table, I64([[8, 0], [-2, 8]]), noise(9, 4), zeros if has_zeros else None
    check("GatherBlockQuantized", *operands, fed=(1,), block_size=16)


@pytest.mark.parametrize(
    ("dtype", "axis", "block"),
    [(INT4, 0, 16), (UINT4, 0, 32), (UINT4, 1, 8), (INT4, 0, 3), (INT4, 1, 0), (np.dtype(np.int8), 0, 16)],
    ids=str,
)
def test_blocked_dequantize_linear_before_a_product(dtype, axis, block):
    weights, x = codes(40, 24, high=16, dtype=dtype), noise(2, 40)
    shape = [-(-size // block) if i == axis else size for i, size in enumerate(weights.shape)] if block else [24]
    operands = weights, noise(*shape), codes(*shape, high=16, dtype=dtype)
    source, _ = single("DequantizeLinear", *operands, fed=(), domain="", axis=axis, block_size=block)
    (real,) = onnxruntime_run(source, {})
    source.graph.node.append(helper.make_node("MatMul", ["x", "y0"], ["y"]))
    source.graph.input.append(helper.make_tensor_value_info("x", TensorProto.FLOAT, x.shape))
    source.graph.output[0].name = "y"
    model = gcrt.load(source)
    assert_close(model.run(x)["y"], x @ real)
    is_packed = axis == 0 if block else True
    stays_packed = any(isinstance(each.op.core, PackedMatMul) for each in model.plan(x).graph.nodes())
    assert stays_packed == (is_packed and block != 3)


def test_four_bits_take_a_fifth_of_the_memory_at_any_length():
    context = gcrt.GCScheduler.get().context
    context.collect()
    before = context.count()["bytes"]
    operands = noise(1, 1024), codes(2048, 32, 16), noise(2048, 32), codes(2048, 16)
    source, _ = single("MatMulNBits", *operands, shapes={"x0": ("n", 1024)}, K=1024, N=2048, block_size=32)
    model = gcrt.load(source)
    for rows in (6, 1, 2):
        x = noise(rows, 1024)
        assert_close(model.run(x)["y0"], onnxruntime_run(source, {"x0": x})[0])
    assert context.count()["bytes"] - before <= 4 * 1024 * 2048 / 5
