"""Runs JAX functions: JAX traces and lowers them, and shapejit compiles the HLO."""

import functools
import inspect
import sys
import types
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from typing import Any, overload

import numpy as np

from shapejit import _core

_MAX_SPECIALIZATIONS = 1024
_NUMBERS = (bool, int, float)
_64_BIT_DTYPES = (np.dtype(np.int64), np.dtype(np.uint64), np.dtype(np.float64))

Function = Callable[..., Any]


@dataclass(frozen=True)
class _Specialization:
    executable: _core.Executable
    constants: list[Any]  # Captured arrays, which are the executable's first arguments.
    float0_inputs: list[tuple[int, Any]]  # The index of each, and the array of bools that is passed instead.
    converted_results: list[tuple[int, Any]]  # The index and aval of each float0 or weakly typed result.
    result_tree: Any


@dataclass(frozen=True, eq=False)
class _TraceContext:
    """The values of JAX's options that affect tracing. It hashes by identity, since hashing them takes microseconds."""

    values: Hashable


_intern_trace_context = functools.lru_cache(_MAX_SPECIALIZATIONS)(_TraceContext)


class _TracerError(Exception):
    """An argument of the function, or a value that it captures, is being traced by JAX."""


class Jitted:
    """A JAX function that runs through shapejit. `shapejit.jit` makes it."""

    def __init__(
        self,
        function: Function,
        static_argnums: Iterable[int],
        static_argnames: Iterable[str],
        target: str | None,
        threads: int | None,
    ) -> None:
        import jax
        import jax.extend.backend

        from shapejit import _jax_internals

        functools.update_wrapper(self, function)
        self._jax, self._function, self._target, self._threads = jax, function, target, threads
        self._static_numbers, self._static_names = _resolve_static_parameters(
            function, set(static_argnums), set(static_argnames)
        )
        self._specialize = functools.lru_cache(_MAX_SPECIALIZATIONS)(self._compile)
        jax.extend.backend.register_backend_cache(self._specialize, "shapejit.jit")  # For jax.clear_caches.
        self._internals, self._float0 = _jax_internals, jax.dtypes.float0
        self._last_context = _TraceContext(None)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        jax = self._jax
        static: list[tuple[int | str, type, Hashable]] = []  # The type distinguishes 1 from 1.0 and True.
        traced: list[Any] | tuple[Any, ...] = args
        if self._static_numbers:
            numbers = sorted(n % len(args) for n in self._static_numbers if -len(args) <= n < len(args))
            static += [(n, type(args[n]), args[n]) for n in numbers]
            traced = [None if n in numbers else arg for n, arg in enumerate(args)]
        traced_kwargs = kwargs
        if kwargs and self._static_names:
            static += [(name, type(kwargs[name]), kwargs[name]) for name in sorted(self._static_names & kwargs.keys())]
            traced_kwargs = {name: arg for name, arg in kwargs.items() if name not in self._static_names}

        leaves, tree = jax.tree_util.tree_flatten((traced, traced_kwargs))
        context, option_values = self._last_context, self._internals.get_trace_context()
        if option_values != context.values:
            context = self._last_context = _intern_trace_context(option_values)
        try:
            specialization = self._specialize(tree, tuple(map(self._describe, leaves)), tuple(static), context)
        except _TracerError:
            specialization = None
        except TypeError:  # JAX's transformations accept arguments that shapejit rejects, such as keys.
            if not any(isinstance(leaf, jax.core.Tracer) for leaf in leaves):
                raise
            specialization = None
        if specialization is None:
            return self._function(*args, **kwargs)  # It becomes part of the program that is being traced.
        for index, placeholder in specialization.float0_inputs:
            leaves[index] = placeholder
        returned = specialization.executable(*specialization.constants, *leaves)
        results = list(returned) if isinstance(returned, tuple) else [returned]
        for index, aval in specialization.converted_results:
            results[index] = self._convert_result(results[index], aval)
        return specialization.result_tree.unflatten(results)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __reduce__(self) -> str | tuple[Any, ...]:
        # A decorator has taken its function's name, so that only the name can be pickled.
        name: str = getattr(self, "__qualname__", "")
        found: Any = sys.modules.get(self.__module__)
        for part in name.split("."):
            found = getattr(found, part, None)
        if found is self:
            return name
        return Jitted, (self._function, self._static_numbers, self._static_names, self._target, self._threads)

    def _describe(self, leaf: Any) -> object:
        """A number's type, a JAX array's aval and sharding, or another array's shape, dtype and device."""
        if type(leaf) in _NUMBERS:
            return type(leaf)
        if type(leaf) is not np.ndarray:
            if isinstance(leaf, self._jax.core.Tracer):
                raise _TracerError
            if isinstance(leaf, self._jax.Array):
                return leaf.aval, leaf.sharding  # Much faster than an export.
        elif leaf.dtype is self._float0:
            return leaf.shape, leaf.dtype, -1
        return _core.describe(leaf)

    def _compile(
        self, tree: Any, inputs: tuple[Any, ...], static: tuple[Any, ...], context: _TraceContext
    ) -> _Specialization:
        jax = self._jax

        def call_with_leaves(*leaves: Any) -> Any:
            args, kwargs = tree.unflatten(leaves)
            args = list(args)
            for key, _, value in static:
                (args if isinstance(key, int) else kwargs)[key] = value
            return self._function(*args, **kwargs)

        abstract, gpus, has_64_bit_input = [], [], False
        for description in inputs:
            if description in _NUMBERS:
                abstract.append(description())
                continue
            if len(description) == 2:
                aval, sharding = description
                shape, dtype, weak_type = aval.shape, aval.dtype, aval.weak_type
                gpus += [device.local_hardware_id for device in sharding.device_set if device.platform == "gpu"]
            else:
                (shape, dtype, device), weak_type = description, False
                gpus += [device] if device >= 0 else []
            abstract.append(jax.ShapeDtypeStruct(shape, dtype, weak_type=weak_type))
            has_64_bit_input |= dtype in _64_BIT_DTYPES
        target = self._target or ("cuda" if gpus else "cpu")

        with jax.enable_x64(has_64_bit_input or jax.config.jax_enable_x64):  # Without it, JAX narrows the input.
            traced = jax.jit(call_with_leaves, keep_unused=True).trace(*abstract)
            if len(traced.jaxpr.in_avals) > len(abstract):
                raise _TracerError
            if any(isinstance(value, jax.Ref) for value in traced.jaxpr.consts):
                raise NotImplementedError(
                    "the function captures a JAX Ref, which shapejit cannot read or update; pass its value, ref[...], "
                    "and assign the result"
                )
            # For a GPU, JAX lowers some ops to calls of its own libraries. Constants are uploaded to it only once.
            lowered, captured = self._internals.lower_for_cpu(traced, embed_constants=target == "cuda")
            text = lowered.as_text("hlo", debug_info=True)  # This form has complete constants, and Python's lines.
        executable = _core.compile(text, target, self._threads, True, gpus[0] if gpus else 0, row_major=True)

        # A NumPy array is copied, so that a later change to it has no effect, as with an embedded constant.
        constants = [
            np.asarray(value, dtype) if isinstance(value, jax.Array) else np.array(value, dtype, order="C")
            for value, (_, dtype) in zip(captured, executable.parameters, strict=False)
        ]
        float0_inputs = [
            (index, np.zeros(aval.shape, bool))
            for index, aval in enumerate(traced.jaxpr.in_avals)
            if aval.dtype == self._float0
        ]
        converted_results = [
            (index, aval)
            for index, aval in enumerate(traced.jaxpr.out_avals)
            if aval.dtype == self._float0 or aval.weak_type
        ]
        return _Specialization(executable, constants, float0_inputs, converted_results, lowered.out_tree)

    def _convert_result(self, result: Any, aval: Any) -> Any:
        """Restores what HLO's types cannot express: float0, which is pred there, and a weak type."""
        if aval.dtype == self._float0:
            return np.zeros(aval.shape, self._float0)
        if not isinstance(result, self._jax.Array):
            return result
        return self._internals.create_array(result, result.device, committed=result.committed, weak_type=True)


def _resolve_static_parameters(function: Function, numbers: set[int], names: set[str]) -> tuple[set[int], set[str]]:
    """A static parameter is static whether it is passed by position or by name."""
    if not numbers and not names:
        return numbers, names
    parameters = inspect.signature(function).parameters
    if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()) and (
        unknown := names - parameters.keys()
    ):
        raise ValueError(f"static_argnames has {sorted(unknown)}, which the function does not take")
    matches = [
        (number, name)
        for number, (name, parameter) in enumerate(parameters.items())
        if parameter.kind is parameter.POSITIONAL_OR_KEYWORD and (number in numbers or name in names)
    ]
    return numbers | {number for number, _ in matches}, names | {name for _, name in matches}


@overload
def jit(
    function: Function,
    /,
    *,
    static_argnums: int | Iterable[int] = (),
    static_argnames: str | Iterable[str] = (),
    target: str | None = None,
    threads: int | None = None,
) -> Jitted: ...
@overload
def jit(
    *,
    static_argnums: int | Iterable[int] = (),
    static_argnames: str | Iterable[str] = (),
    target: str | None = None,
    threads: int | None = None,
) -> Callable[[Function], Jitted]: ...
def jit(
    function: Function | None = None,
    /,
    *,
    static_argnums: int | Iterable[int] = (),
    static_argnames: str | Iterable[str] = (),
    target: str | None = None,
    threads: int | None = None,
) -> Jitted | Callable[[Function], Jitted]:
    """Like jax.jit, but shapejit compiles and runs the function. Use it with or without arguments.

    Arguments and results are pytrees. Their leaves may be Python numbers and any arrays that an Executable takes.
    Results are row-major, and the same kind of array. If an array has a 64-bit dtype, the function is traced as under
    jax.enable_x64, so that nothing is narrowed. A call raises NotImplementedError, with the Python line, if the
    function uses an op that shapejit lacks.

    Args:
        function: Written with jax.numpy and jax.lax.
        static_argnums: The positions of arguments that are hashable constants. Each new value compiles anew.
        static_argnames: The same, by name.
        target: As for `compile`. None runs the function where its arrays are.
        threads: The most CPU threads that one call uses; None for all cores.
    """
    numbers = [static_argnums] if isinstance(static_argnums, int) else list(static_argnums)
    names = [static_argnames] if isinstance(static_argnames, str) else list(static_argnames)

    def decorate(function: Function) -> Jitted:
        return Jitted(function, numbers, names, target, threads)

    return decorate if function is None else decorate(function)
