"""Runs a JAX function on any of Redpoll's devices. It needs the extra `redpoll[jax]`.

step = redpoll.jax.jit(jax.grad(loss), device="vulkan,cpu")
gradients = step(parameters, batch)
"""

import functools
import threading
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import ArgumentError, InferenceSession, UnsupportedError

try:
    import jax
    import jax2onnx

    from ._rewrite import NO_RANDOM_NUMBERS, rewrite
except ImportError as error:
    raise ImportError("redpoll.jax needs JAX and jax2onnx: pip install 'redpoll[jax]'") from error

__all__ = ["jit"]

# jax2onnx patches JAX's modules while it converts, so conversions take turns.
_converting = threading.RLock()


@dataclass(frozen=True)
class _Static:
    """An argument that is compiled in. It is a leaf, even if its value is a pytree."""

    value: Hashable


def _is_data(leaf: object) -> bool:
    return isinstance(leaf, jax.Array | np.ndarray | np.generic | bool | int | float)


class _Compiled:
    """A function for one set of shapes and static arguments."""

    def __init__(
        self, function: Callable[..., Any], examples: Sequence[Any], options: dict[str, Any]
    ) -> None:
        # Tracing comes first, since what jax2onnx patches in cannot all be differentiated.
        traced, results = jax.make_jaxpr(function, return_shape=True)(*examples)
        traced = rewrite(traced)
        self._results, self._tree = jax.tree.flatten(results)
        self._dtypes = [port.dtype for port in traced.in_avals]
        if any(jax.dtypes.issubdtype(dtype, jax.dtypes.prng_key) for dtype in self._dtypes):
            raise UnsupportedError(NO_RANDOM_NUMBERS)
        self._names = [f"argument_{i}" for i in range(len(examples))]
        try:
            model = jax2onnx.to_onnx(
                lambda *arrays: jax.core.eval_jaxpr(traced.jaxpr, traced.consts, *arrays),
                [jax.ShapeDtypeStruct(port.shape, port.dtype) for port in traced.in_avals],
                input_names=self._names,
                enable_double_precision=bool(jax.config.jax_enable_x64),
            )
        except NotImplementedError as error:
            raise UnsupportedError(f"jax2onnx cannot convert the function: {error}") from error
        self._session = InferenceSession(model.SerializeToString(), **options)

    def __call__(self, data: Sequence[Any]) -> Any:
        feeds = {
            name: np.asarray(value, dtype)
            for name, value, dtype in zip(self._names, data, self._dtypes, strict=True)
        }
        outputs = [
            output.astype(result.dtype, copy=False).reshape(result.shape)
            for output, result in zip(self._session.run(None, feeds), self._results, strict=True)
        ]
        return jax.tree.unflatten(self._tree, outputs)


def jit(
    function: Callable[..., Any], *, static_argnums: int | Sequence[int] = (), **options: Any
) -> Callable[..., Any]:
    """Returns `function`, compiled for Redpoll at its first call with each set of shapes.

    Arguments and results are pytrees, and the results hold NumPy arrays. A leaf that is neither an
    array nor a number is static, as are the arguments that `static_argnums` names. `options` are
    those of InferenceSession, such as `device`.
    """
    static = {static_argnums} if isinstance(static_argnums, int) else set(static_argnums)
    cache: dict[Hashable, _Compiled] = {}

    @functools.wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        marked = [
            _Static(argument) if {i, i - len(arguments)} & static else argument
            for i, argument in enumerate(arguments)
        ]
        leaves, tree = jax.tree.flatten((marked, keywords))
        if any(isinstance(leaf, jax.core.Tracer) for leaf in leaves):
            return function(*arguments, **keywords)  # It is part of a function being traced.

        def on_data(*data: Any) -> Any:
            given = iter(data)
            filled = [
                next(given) if _is_data(leaf) else leaf.value if type(leaf) is _Static else leaf
                for leaf in leaves
            ]
            positional, named = jax.tree.unflatten(tree, filled)
            return function(*positional, **named)

        data = list(filter(_is_data, leaves))
        key = tree, tuple(jax.typeof(leaf) if _is_data(leaf) else leaf for leaf in leaves)
        try:
            compiled = cache.get(key)
        except TypeError as error:
            raise ArgumentError(f"a static argument must be hashable: {error}") from None
        if compiled is None:
            with _converting:
                compiled = cache[key] = _Compiled(on_data, data, options)
        return compiled(data)

    return call
