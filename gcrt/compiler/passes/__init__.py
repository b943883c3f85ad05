"""Rewrites of a graph. Each is a function that changes the graph in place and keeps its results."""

from ...compiled.config import GraphConfig
from ...gl.limits import Device
from ..graph import Graph
from .attention import fuse_attention
from .attention_masks import skip_hidden_keys
from .doubles import require_doubles_only_moved
from .excitation import merge_excitations
from .float_sums import sum_bytes_in_floats
from .folding import fold_constants, remove_unused
from .fusion import fuse
from .gelu import shorten_formulas
from .integer_kernels import use_integer_kernels
from .joins import simplify_joins
from .loads import merge_into_loads
from .narrowing import skip_dropped_rows
from .normed_products import fold_norms
from .packed_weights import keep_weights_packed
from .padding import fold_padding
from .patterns import recognize_patterns
from .precision import require_known_nodes
from .projections import project_before_resizing
from .quantized_siblings import merge_quantized_siblings
from .rotation import fuse_rotations
from .row_products import merge_into_row_products
from .scatters import sort_scattered_rows
from .separable import merge_separable
from .siblings import merge_sibling_products
from .stand_in_types import use_stand_in_types
from .stores import store_through_views
from .upsampling import convolve_before_doubling
from .wide_integers import carry_wide_integers


def optimize(graph: Graph, device: Device, config: GraphConfig) -> Graph:
    """Return a copy of `graph` after every pass."""
    require_known_nodes(config.keep_float32, {name for node in graph.nodes() for name in node.sources})
    graph = graph.copy()  # passes leave what they make needless to `remove_unused`
    remove_unused(graph)
    sort_scattered_rows(graph, device)
    keep_weights_packed(graph)
    use_integer_kernels(graph)
    fold_constants(graph)
    require_doubles_only_moved(graph)
    carry_wide_integers(graph)
    use_stand_in_types(graph)
    sum_bytes_in_floats(graph, device)
    if config.use_fusion:
        recognize_patterns(graph)
        fuse_rotations(graph, device)
        merge_sibling_products(graph, device)
        fold_padding(graph)
        remove_unused(graph)
        convolve_before_doubling(graph)
        project_before_resizing(graph, device)
        remove_unused(graph)
        simplify_joins(graph, device)
        remove_unused(graph)
        if config.precision != "f16":  # there a norm's result is what lets the product read halves
            fold_norms(graph, device)
            remove_unused(graph)
        fuse(graph, device)
        shorten_formulas(graph)
        merge_quantized_siblings(graph)
        merge_excitations(graph, device)
        merge_separable(graph, device)
        fuse_attention(graph, device)
        remove_unused(graph)
        skip_dropped_rows(graph)
        merge_into_row_products(graph, device)
        skip_hidden_keys(graph, device)
        remove_unused(graph)
        merge_into_loads(graph, device, config)
        store_through_views(graph, device)
    return graph
