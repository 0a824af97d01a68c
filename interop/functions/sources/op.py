"""`Op`: a function from tensors to a list of tensors, as it is for NumPy, CuPy and their like.

Each derivative or batched form of one is another, so they nest to any order. Complex cotangents
follow torch: a pullback is the conjugate transpose.
"""

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from interop.errors import UnsupportedError
from interop.exchange._calls import stack, to, view
from interop.frameworks import registry
from interop.functions import outlines
from interop.functions.signature import Signature, Spec, Specs, spec_of
from interop.functions.turns import turn
from interop.runtime import cuda

Flat = Callable[..., Sequence[Any]]
Places = tuple[int, ...]
_MOST_DERIVED = 16


class Pullback(NamedTuple):
    """Takes the `arity` inputs, and a cotangent for each `used` result. Gives those of `varied`."""

    arity: int
    varied: Places
    used: Places


class Pushforward(NamedTuple):
    """Takes the `arity` inputs, and a tangent for each of `varied`. Gives those of `used`."""

    arity: int
    varied: Places
    used: Places


class Batch(NamedTuple):
    """Maps over an axis of some inputs. Each result has that axis first."""

    axes: tuple[int | None, ...]
    size: int


Form = Pullback | Pushforward | Batch


def put(values: Iterable[Any], places: Iterable[int], others: Iterable[Any]) -> list[Any]:
    merged = list(values)
    for place, other in zip(places, others, strict=True):
        merged[place] = other
    return merged


def restricted(fn: Flat, inputs: Sequence[Any], form: Pullback | Pushforward) -> Flat:
    """`fn` from its varied inputs to its used results."""

    def part(*varied: Any) -> list[Any]:
        results = fn(*put(inputs, form.varied, varied))
        return [results[place] for place in form.used]

    return part


class Op:
    #: Whether a pullback may leave results out. `vjp=` is always given every cotangent.
    takes_some_cotangents = False
    #: Whether nothing else refers to the memory of its results.
    gives_new_memory = False
    #: Whether its pullbacks have `run_keeping` and `resume`.
    keeps_residuals = False
    #: The source's own DLPack calls, for host tensors that need none of our checks and guards.
    from_capsule: Callable[[Any], Any] | None = None
    to_capsule: Callable[[Any], Any] | None = None
    #: The results that the last backward pass had cotangents for.
    last_used: Places | None = None

    def __init__(
        self, signature: Signature, fn: Flat, base: Self | None = None, form: Form | None = None
    ) -> None:
        self.signature, self.fn, self.base, self.form = signature, fn, base, form
        self.differentiates: bool = base is not None and (
            base.differentiates or not isinstance(form, Batch)
        )
        self._source = signature.definition.source.name
        self._takes_turns = signature.caller == "jax"
        # Typed, since a pullback and a pushforward may be equal as tuples.
        self.derive: Callable[[Form], Self] = functools.lru_cache(_MOST_DERIVED, typed=True)(
            self._derive
        )
        self._inferred = functools.lru_cache(2)(self._infer)

    def __repr__(self) -> str:
        name = self.signature.definition.name
        return name if self.base is None else f"{type(self.form).__name__.lower()}({self.base})"

    def run(self, tensors: Sequence[Any]) -> Sequence[Any]:
        """The source's results, for any framework's tensors."""
        own = [self._copy(x) for x in tensors]
        if not self._takes_turns:
            return self._evaluate(own)
        with turn:
            return self._evaluate(own)

    def refuse_capture(self) -> None:
        """Ask before a call on GPU tensors."""
        if registry.is_any_capturing():
            raise UnsupportedError(
                f"a CUDA graph would lack the work that {self._source} does for "
                f"{self.signature.definition.name}; call it outside the graph capture"
            )

    def _copy(self, x: Any) -> Any:
        """Nothing can tell whether the function will write to an argument, or keep it."""
        return to(x, self._source, copy=True, detach=True)

    def _evaluate(self, tensors: list[Any]) -> Sequence[Any]:
        if tensors and self.signature.definition.source.needs.host_align is None:
            # CuPy works on the current GPU, wherever its arrays are.
            results = cuda.on_device(view(tensors[0]).device.id, self.fn, *tensors)
        else:
            results = self.fn(*tensors)
        return [np.asarray(y) if isinstance(y, int | float | complex) else y for y in results]

    def results(self, inputs: Specs, device: str) -> Specs:
        """The shapes and dtypes that it would return, without running it."""
        base, form = self.base, self.form
        if base is None or form is None:
            if self.signature.definition.out is not None:
                return self.signature.declared(inputs)
            is_concrete = all(type(size) is int for spec in inputs for size in spec.shape)
            return (self._inferred if is_concrete else self._infer)(inputs, device)
        if isinstance(form, Pullback):
            return tuple(inputs[place] for place in form.varied)
        if isinstance(form, Pushforward):
            results = base.results(inputs[: form.arity], device)
            return tuple(results[place] for place in form.used)
        each = tuple(
            spec if axis is None else Spec(spec.shape[:axis] + spec.shape[axis + 1 :], spec.dtype)
            for spec, axis in zip(inputs, form.axes, strict=True)
        )
        return tuple(
            Spec((form.size, *shape), dtype) for shape, dtype in base.results(each, device)
        )

    def likely_used(self, tensors: Sequence[Any]) -> Places:
        if self.last_used is None:
            specs = self.results(tuple(map(spec_of, tensors)), "cpu")
            self.last_used = tuple(place for place, spec in enumerate(specs) if spec.is_inexact)
        return self.last_used

    def _infer(self, inputs: Specs, device: str) -> Specs:
        return self.signature.declared(inputs)

    def check(self) -> None:
        """Raise if it can be described but never run."""
        definition = self.signature.definition
        if self.base is None:
            return
        self.base.check()
        if isinstance(self.form, Pushforward) or (self.base.differentiates and self._is_pullback):
            raise UnsupportedError(
                f"{definition.name} is written for {self._source}, so vjp= gives it first "
                "derivatives in reverse mode only; use grad, vjp or jacrev once, or write it for "
                "torch or JAX"
            )
        if self._is_pullback and definition.vjp is None:
            raise UnsupportedError(
                f"{definition.name} is written for {self._source}, which has no gradients; pass "
                "vjp= to interop.function, or stop the gradients of its arguments"
            )

    @property
    def _is_pullback(self) -> bool:
        return isinstance(self.form, Pullback)

    def _derive(self, form: Form) -> Self:
        if isinstance(form, Batch):
            fn = self._batched(form)
        else:
            fn = self._pullback(form) if isinstance(form, Pullback) else self._pushforward(form)
        return type(self)(self.signature, fn, self, form)

    def _pushforward(self, form: Pushforward) -> Flat:
        def refuse(*tensors: Any) -> Any:
            self.derive(form).check()

        return refuse

    def _pullback(self, form: Pullback) -> Flat:
        def pullback(*tensors: Any) -> list[Any]:
            self.derive(form).check()
            inputs, given = tensors[: form.arity], dict(zip(form.used, tensors[form.arity :]))  # noqa: B905
            return self._pull(inputs, given, form.varied)

        return pullback

    def _pull(self, inputs: Sequence[Any], cotangents: dict[int, Any], varied: Places) -> list[Any]:
        if self.base is not None and isinstance(self.form, Batch):
            return self.base._pull_batch(self.form, inputs, cotangents, varied)
        signature, name = self.signature, f"the vjp of {self.signature.definition.name}"
        assert signature.definition.vjp is not None
        assert signature.arguments is not None
        args, kwargs = signature.bind(inputs)
        places = range(outlines.count(signature.result))
        cotangent = outlines.unflatten(signature.result, map(cotangents.get, places))
        answer = signature.definition.vjp(cotangent, *args, **kwargs)
        answers = answer if type(answer) is tuple else (answer,)
        positional = signature.arguments[2][0][2]
        gradients = [
            gradient
            for outline, part in zip(positional, answers, strict=False)
            for gradient in outlines.pick(outline, part, f"the result of {name}")
        ]
        if max(varied) >= len(gradients) or len(answers) > len(positional):
            raise UnsupportedError(
                f"{name} gave {len(answers)} gradients for {len(positional)} positional arguments; "
                "return a tuple with one for each, None where it is zero, and pass tensors that "
                "need gradients by position"
            )
        specs = [spec_of(inputs[place]) for place in varied]
        return [
            np.zeros(spec.shape, spec.dtype)
            if gradients[place] is None
            else signature.conformed(gradients[place], spec, f"{name} gave", "its argument has")
            for place, spec in zip(varied, specs, strict=True)
        ]

    def _pull_batch(
        self, batch: Batch, inputs: Sequence[Any], cotangents: dict[int, Any], varied: Places
    ) -> list[Any]:
        """The pullback of a batch is the batch of pullbacks, summed for an input that all share."""
        each = self.derive(Pullback(len(inputs), varied, tuple(cotangents)))
        mapped = each.derive(Batch((*batch.axes, *[0] * len(cotangents)), batch.size))
        gradients = mapped.fn(*inputs, *cotangents.values())
        axes = [batch.axes[place] for place in varied]
        return [
            gradient.sum(0) if axis is None else self._stack(list(gradient), axis)
            for gradient, axis in zip(gradients, axes, strict=True)
        ]

    def _batched(self, form: Batch) -> Flat:
        def loop(*tensors: Any) -> list[Any]:
            if not form.size:
                specs = self.derive(form).results(tuple(map(spec_of, tensors)), "cpu")
                return [to(np.zeros(*spec), self._source) for spec in specs]
            calls = [
                self.fn(*[self._slice(x, axis, index) for x, axis in zip(tensors, form.axes)])  # noqa: B905
                for index in range(form.size)
            ]
            return [self._stack(column, 0) for column in zip(*calls, strict=True)]

        return loop

    def _slice(self, x: Any, axis: int | None, index: int) -> Any:
        return self._copy(x if axis is None else x[(*[slice(None)] * axis, index, ...)])

    def _stack(self, tensors: Sequence[Any], axis: int) -> Any:
        return stack(tensors, self._source, axis=axis)


def new_op(signature: Signature, dtypes: list[str], keys: object) -> Op:
    return Op(signature, signature.call)
