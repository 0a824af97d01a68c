"""Functions written for JAX. Each form of one is jitted, with a cache that goes when it does."""

import contextlib
import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import jax

from interop.errors import UnsupportedError
from interop.exchange._calls import to
from interop.frameworks.jax import FRAMEWORK
from interop.frameworks.jax._arrays import private_dlpack
from interop.functions.signature import Signature, Spec, Specs, spec_of
from interop.functions.sources.op import Batch, Flat, Op, Pullback, Pushforward, put, restricted

_keeps_wide = FRAMEWORK.needs.keeps_wide
# The functions in the text of a symbolic size.
_SIZE_FUNCTIONS = {"floordiv": operator.floordiv, "mod": operator.mod, "max": max, "min": min}


def _adjoint(transpose: Callable[..., Any], cotangents: Sequence[Any]) -> list[Any]:
    """JAX's complex cotangents are the conjugates of ours."""
    return [gradient.conj() for gradient in transpose([each.conj() for each in cotangents])]


class JaxOp(Op):
    takes_some_cotangents = gives_new_memory = keeps_residuals = True
    if jax.default_backend() == "cpu":  # where a result that uses no argument is made
        to_capsule = getattr(private_dlpack(), "buffer_to_dlpack_managed_tensor", None)

    @functools.cached_property
    def _jitted(self) -> Flat:
        fn = self.fn
        return jax.jit(lambda *tensors: fn(*tensors))

    def run(self, tensors: Sequence[Any]) -> Sequence[Any]:
        results: Sequence[Any] = self._call(self._jitted, tensors)
        return results

    def _call(self, jitted: Callable[..., Any], tensors: Sequence[Any], *own: Any) -> Any:
        if self.signature.wide == _keeps_wide():
            return jitted(*own, *self._shared(tensors))
        with jax.enable_x64(self.signature.wide):  # for this thread, and backward may have another
            return jitted(*own, *self._shared(tensors))

    def _shared(self, tensors: Sequence[Any]) -> list[Any]:
        """JAX never writes to them, and has read them by the time that a result is ready."""
        if self.signature.takes_numpy and tensors[0].is_cpu:
            return [to(x, "numpy", detach=True) for x in tensors]
        return [to(x, "jax", readonly=True, detach=True) for x in tensors]

    def _infer(self, inputs: Specs, device: str) -> Specs:
        with jax.enable_x64(self.signature.wide):
            if any(type(size) is not int for spec in inputs for size in spec.shape):
                with contextlib.suppress(Exception):  # the function may need the sizes themselves
                    return self._infer_for_any_size(inputs)
            shapes = [tuple(map(int, spec.shape)) for spec in inputs]
            return self._evaluate_shapes(shapes, inputs)

    def _evaluate_shapes(self, shapes: list[tuple[Any, ...]], inputs: Specs) -> Specs:
        dtypes = [jax.dtypes.canonicalize_dtype(spec.dtype) for spec in inputs]
        stand_ins = map(jax.ShapeDtypeStruct, shapes, dtypes)
        return tuple(map(spec_of, jax.eval_shape(self._jitted, *stand_ins)))

    def _infer_for_any_size(self, inputs: Specs) -> Specs:
        """In terms of torch's symbolic sizes, so that a new size does not compile torch's graph."""
        symbols = {str(n): n for spec in inputs for n in spec.shape if type(n) is not int}
        names = {text: f"n{index}" for index, text in enumerate(symbols)}
        scope = jax.export.SymbolicScope()
        texts = [",".join(names.get(str(n), str(n)) for n in spec.shape) for spec in inputs]
        shapes = [tuple(jax.export.symbolic_shape(text, scope=scope)) for text in texts]
        known = {names[text]: size for text, size in symbols.items()} | _SIZE_FUNCTIONS
        # JAX's own evaluation asks each size for its value, which torch would then guard on.
        return tuple(
            Spec(tuple(eval(str(n).replace("^", "**"), known) for n in shape), dtype)
            for shape, dtype in self._evaluate_shapes(shapes, inputs)
        )

    def check(self) -> None:
        """JAX says what it lacks as it traces."""

    def _pushforward(self, form: Pushforward) -> Flat:
        def pushforward(*tensors: Any) -> Any:
            part = restricted(self.fn, tensors[: form.arity], form)
            varied = [tensors[place] for place in form.varied]
            return jax.jvp(part, varied, list(tensors[form.arity :]))[1]

        return pushforward

    def _pullback(self, form: Pullback) -> Flat:
        def pullback(*tensors: Any) -> Any:
            part = restricted(self.fn, tensors[: form.arity], form)
            _, transpose = jax.vjp(part, *[tensors[place] for place in form.varied])
            return _adjoint(transpose, tensors[form.arity :])

        return pullback

    def _batched(self, form: Batch) -> Flat:
        return jax.vmap(self.fn, form.axes)

    def run_keeping(self, tensors: Sequence[Any]) -> tuple[Sequence[Any], Any]:
        """Of a pullback: its base's results, and residuals that spare `resume` the forward pass."""
        kept: tuple[Sequence[Any], Any] = self._call(self._forward, tensors)
        return kept

    def resume(self, residuals: Any, tensors: Sequence[Any]) -> Sequence[Any]:
        """As `run`."""
        (trace,) = residuals
        needed = [tensors[place] for place in self._transposes[trace].needed]
        gradients: Sequence[Any] = self._call(self._backward, needed, residuals)
        return gradients

    @functools.cached_property
    def _transposes(self) -> list["_Transpose"]:
        """One for each trace. Residuals only number theirs, or JAX's caches would keep it."""
        return []

    @functools.cached_property
    def _backward(self) -> Callable[..., Any]:
        transposes = self._transposes

        def backward(residuals: dict[int, list[Any]], *tensors: Any) -> list[Any]:
            ((trace, new),) = residuals.items()
            return transposes[trace](*new, *tensors)

        return jax.jit(backward)

    @functools.cached_property
    def _forward(self) -> Callable[..., Any]:
        assert self.base is not None
        assert isinstance(self.form, Pullback)
        fn, form, transposes = self.base.fn, self.form, self._transposes

        def forward(*inputs: Any) -> tuple[Any, Any]:
            def part(*varied: Any) -> tuple[list[Any], Any]:
                results = fn(*put(inputs, form.varied, varied))
                return [results[place] for place in form.used], results

            varied = [inputs[place] for place in form.varied]
            _, transpose, results = jax.vjp(part, *varied, has_aux=True)
            transposes.append(rebuilder := _Transpose(transpose, inputs, len(form.used)))
            leaves = jax.tree.leaves(transpose)
            return results, {transposes.index(rebuilder): [leaves[i] for i in rebuilder.new]}

        return jax.jit(forward)


class _Transpose:
    """Rebuilds what `jax.vjp` returned, so that only the residuals which are new leave the jit.

    One that is an input would be copied. The caller keeps those, and can tell if one has changed.
    """

    def __init__(self, transpose: Any, inputs: Sequence[Any], cotangents: int) -> None:
        leaves, structure = jax.tree.flatten(transpose)
        self._structure: Any = structure
        place_of = {id(x): place for place, x in enumerate(inputs)}
        traced = [index for index, leaf in enumerate(leaves) if isinstance(leaf, jax.core.Tracer)]
        self.new = [index for index in traced if id(leaves[index]) not in place_of]
        self._given = [index for index in traced if id(leaves[index]) in place_of]
        self._constants = put(leaves, traced, [None] * len(traced))
        #: The places, among the inputs and cotangents, of the tensors to call it with.
        self.needed = [place_of[id(leaves[index])] for index in self._given]
        self.needed += range(len(inputs), len(inputs) + cotangents)

    def __call__(self, *tensors: Any) -> list[Any]:
        places = self.new + self._given
        leaves = put(self._constants, places, tensors[: len(places)])
        return _adjoint(self._structure.unflatten(leaves), tensors[len(places) :])


def new_op(signature: Signature, dtypes: list[str], keys: tuple[tuple[int, Any], ...]) -> Op:
    signature.wide |= any(dtype.endswith(("float64", "complex128")) for dtype in dtypes)
    # jit takes NumPy's arrays in half the time, but narrows them unchecked, and puts them on a GPU.
    is_checked = not signature.wide and any(dtype.endswith("int64") for dtype in dtypes)
    is_on_host = signature.caller == "torch" and jax.default_backend() == "cpu"
    signature.takes_numpy = is_on_host and not is_checked

    def flat(*tensors: Any) -> list[Any]:
        wrapped = [jax.random.wrap_key_data(tensors[place], impl=kind) for place, kind in keys]
        results = signature.call(*put(tensors, [place for place, _ in keys], wrapped))
        arrays = [y if isinstance(y, jax.Array) else jax.numpy.asarray(y) for y in results]
        if any(jax.numpy.issubdtype(y.dtype, jax.dtypes.prng_key) for y in arrays):
            raise UnsupportedError(
                f"{signature.definition.name} returns a random key, which {signature.caller} "
                "cannot hold; return jax.random.key_data(key)"
            )
        return arrays

    return JaxOp(signature, flat)
