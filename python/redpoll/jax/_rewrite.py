"""Rewrites in simpler terms the primitives that jax2onnx lacks or gets wrong."""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax import lax
from jax.extend.core import ClosedJaxpr, Jaxpr

from .. import UnsupportedError

NO_RANDOM_NUMBERS = "JAX's random numbers are not supported: draw them outside, and pass the arrays"

Padding = Sequence[tuple[int, int, int]]


def _pad(x: Any, value: Any, padding_config: Padding) -> Any:
    """Padding between the elements, as in the gradient of an average pool or a strided slice."""
    for axis, (_, _, between) in enumerate(padding_config):
        if between and x.shape[axis] > 1:
            shape = list(x.shape)
            shape[axis] *= between + 1
            after = [(0, between if i == axis + 1 else 0, 0) for i in range(x.ndim + 1)]
            x = lax.pad(lax.expand_dims(x, [axis + 1]), value, after).reshape(shape)
            x = lax.slice_in_dim(x, 0, shape[axis] - between, axis=axis)
    return lax.pad(x, value, [(before, after, 0) for before, after, _ in padding_config])


def _select_and_scatter_add(
    source: Any,
    x: Any,
    *,
    select_prim: Any,
    window_dimensions: Sequence[int],
    window_strides: Sequence[int],
    padding: Sequence[tuple[int, int]],
) -> Any:
    """The gradient of a max pool, in which each window's first winner takes all."""
    never = np.array(-np.inf if select_prim.name == "ge" else np.inf, x.dtype)
    padded = lax.pad(x, never, [(before, after, 0) for before, after in padding])
    spans = (np.array(source.shape) - 1) * window_strides + 1
    taps = list(itertools.product(*map(range, window_dimensions)))
    best, *others = (lax.slice(padded, tap, (spans + tap).tolist(), window_strides) for tap in taps)
    winner = lax.full(source.shape, 0, np.int32)
    for number, other in enumerate(others, 1):
        stays = select_prim.bind(best, other)
        best = lax.select(stays, best, other)
        winner = lax.select(stays, winner, lax.full_like(winner, number))

    total, zeros = lax.full_like(x, 0), lax.full_like(source, 0)
    for number, tap in enumerate(taps):
        starts = np.array(tap) - [before for before, _ in padding]
        placing = np.transpose([starts, x.shape - starts - spans, np.array(window_strides) - 1])
        share = lax.select(winner == number, source, zeros)
        total += _pad(share, np.zeros((), x.dtype), placing.tolist())
    return total


def _scatter_add(
    x: Any, indices: Any, updates: Any, *, dimension_numbers: Any, mode: Any, **_: Any
) -> Any:
    """The gradient of any gather. That same gather, of positions, says where each update goes."""
    numbers = dimension_numbers
    dropped = {*numbers.inserted_window_dims, *numbers.operand_batching_dims}
    windows = iter(numbers.update_window_dims)
    sizes = [1 if axis in dropped else updates.shape[next(windows)] for axis in range(x.ndim)]
    positions = lax.iota(np.int32, x.size).reshape(x.shape)
    # Updates that are out of bounds go to one more element, which is then cut off.
    places = lax.gather(
        positions,
        indices,
        lax.GatherDimensionNumbers(*numbers),
        sizes,
        mode=mode,
        fill_value=x.size,
    )
    flat = lax.pad(x.ravel(), np.zeros((), x.dtype), [(0, 1, 0)])
    flat = lax.scatter_add(
        flat,
        places.reshape(-1, 1),
        updates.ravel(),
        lax.ScatterDimensionNumbers((), (0,), (0,)),
        mode="promise_in_bounds",
    )
    return lax.slice_in_dim(flat, 0, x.size).reshape(x.shape)


def _has_onnx_form(window: Sequence[int], conv: dict[str, Any]) -> bool:
    """ONNX's padding is never negative, and its ConvTranspose only crops, with no second stride."""
    padding = np.reshape(conv["padding"], (-1, 2))
    if math.prod(conv["lhs_dilation"]) == 1:
        return bool((padding >= 0).all())
    reach = (np.array(window) - 1) * conv["rhs_dilation"]
    crops = (padding >= 0).all() and (padding <= reach[:, None]).all()
    return bool(crops) and math.prod(conv["window_strides"]) == 1


def _conv(x: Any, weights: Any, *, dimension_numbers: Any, **conv: Any) -> Any:
    """Gradients convolve with the axes in every order, and with groups along the batch."""
    x_order, weights_order, result_order = dimension_numbers
    x, weights = lax.transpose(x, x_order), lax.transpose(weights, weights_order)
    groups = conv["batch_group_count"]
    if groups > 1:
        x = x.reshape(groups, -1, *x.shape[1:]).swapaxes(0, 1)
        x = x.reshape(len(x), -1, *x.shape[3:])
        conv.update(batch_group_count=1, feature_group_count=groups)
    if not _has_onnx_form(weights.shape[2:], conv):
        pairs = zip(conv["padding"], conv["lhs_dilation"], strict=True)
        spread = [(before, after, dilation - 1) for (before, after), dilation in pairs]
        x = _pad(x, np.zeros((), x.dtype), [(0, 0, 0), (0, 0, 0), *spread])
        conv.update(padding=((0, 0),) * len(spread), lhs_dilation=(1,) * len(spread))
    in_order = lax.conv_dimension_numbers(x.shape, weights.shape, None)
    y = lax.conv_general_dilated_p.bind(x, weights, dimension_numbers=in_order, **conv)
    return lax.transpose(y, np.argsort(result_order).tolist())


def _dot(x: Any, y: Any, *, dimension_numbers: Any, **dot: Any) -> Any:
    """Any product, as a batch of plain matrix products."""
    (x_summed, y_summed), (x_batch, y_batch) = dimension_numbers

    def as_matrices(array: Any, *groups: Sequence[int]) -> Any:
        sizes = [math.prod(array.shape[axis] for axis in group) for group in groups]
        return lax.transpose(array, list(itertools.chain(*groups))).reshape(sizes)

    rows = [axis for axis in range(x.ndim) if axis not in (*x_summed, *x_batch)]
    columns = [axis for axis in range(y.ndim) if axis not in (*y_summed, *y_batch)]
    shape = [x.shape[axis] for axis in (*x_batch, *rows)] + [y.shape[axis] for axis in columns]
    x, y = as_matrices(x, x_batch, rows, x_summed), as_matrices(y, y_batch, y_summed, columns)
    if x_batch:
        numbers = ((2,), (1,)), ((0,), (0,))
        return lax.dot_general_p.bind(x, y, dimension_numbers=numbers, **dot).reshape(shape)
    x, y = lax.squeeze(x, [0]), lax.squeeze(y, [0])
    return lax.dot_general_p.bind(x, y, dimension_numbers=(((1,), (0,)), ((), ())), **dot).reshape(
        shape
    )


def _reverse_scan(*operands: Any, **scan: Any) -> list[Any]:
    """The gradient of a scan. It runs forward instead, with what it scans and stacks reversed."""

    def reverse_from(first: int, arrays: Sequence[Any]) -> list[Any]:
        return [*arrays[:first], *(lax.rev(array, [0]) for array in arrays[first:])]

    forward = reverse_from(scan["num_consts"] + scan["num_carry"], operands)
    return reverse_from(scan["num_carry"], lax.scan_p.bind(*forward, **scan | {"reverse": False}))


def _reshape(x: Any, *, new_sizes: Sequence[int], dimensions: Any, **_: Any) -> Any:
    """A reshape may transpose first, which jax2onnx would leave out."""
    return lax.reshape(lax.transpose(x, dimensions or range(x.ndim)), new_sizes)


def _min_pool(x: Any, **window: Any) -> Any:
    return -lax.reduce_window_max_p.bind(-x, **window)


_REPLACEMENTS: dict[str, Callable[..., Any]] = {
    "conv_general_dilated": _conv,
    "dot_general": _dot,
    "pad": _pad,
    "reduce_window_min": _min_pool,
    "reshape": _reshape,
    "scatter-add": _scatter_add,
    "select_and_scatter_add": _select_and_scatter_add,
}


def _rewrite_equation(equation: Any) -> Any:
    name, parameters = equation.primitive.name, {k: rewrite(v) for k, v in equation.params.items()}
    if name.startswith(("random_", "rng_", "threefry")):  # jax2onnx would ignore the key.
        raise UnsupportedError(NO_RANDOM_NUMBERS)
    function = (
        _reverse_scan if name == "scan" and parameters["reverse"] else _REPLACEMENTS.get(name)
    )
    if not function:
        return equation.replace(params=parameters)
    replacement = jax.jit(functools.partial(function, **parameters))
    (call,) = jax.make_jaxpr(replacement)(*(operand.aval for operand in equation.invars)).eqns
    return equation.replace(primitive=call.primitive, params=call.params)


def rewrite(value: Any) -> Any:
    """Rewrites a jaxpr, or the branches in a tuple. Any other value is returned as it is."""
    if isinstance(value, ClosedJaxpr):
        return value.replace(jaxpr=rewrite(value.jaxpr))
    if isinstance(value, Jaxpr):
        return value.replace(eqns=list(map(_rewrite_equation, value.eqns)))
    return tuple(map(rewrite, value)) if type(value) is tuple else value
