"""Just enough of a language to write vector kernels in Python.

Calling a kernel's Python function emits LLVM instructions and computes nothing. `loop` is a loop in the machine code,
while Python's own `for` unrolls. Every vector has `LANES` numbers of 32 bits, whatever the CPU's registers hold, and
LLVM may not reorder floating-point sums. So every CPU computes the same bits.
"""

import ctypes
import inspect
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numpy.typing import NDArray

LANES = 16
FLOAT, INT, INDEX = ir.FloatType(), ir.IntType(32), ir.IntType(64)
FLOATS, INTS = ir.VectorType(FLOAT, LANES), ir.VectorType(INT, LANES)


@dataclass
class _Trace:
    builder: ir.IRBuilder
    workspace: ir.Value
    used: int = 0


_trace: ContextVar[_Trace] = ContextVar("trace")


def emit() -> ir.IRBuilder:
    return _trace.get().builder


def _operator(on_floats: str, on_integers: str) -> Callable[["Value", "Operand"], "Value"]:
    def operate(left: "Value", right: "Operand") -> "Value":
        name = on_floats if left.raw.type in (FLOAT, FLOATS) else on_integers
        return Value(getattr(emit(), name)(left.raw, left.like(right).raw))

    return operate


@dataclass(frozen=True)
class Value:
    """A number or a vector. The left operand sets the type, and a scalar on the right is repeated to match."""

    raw: ir.Value

    __add__ = __radd__ = _operator("fadd", "add")
    __mul__ = __rmul__ = _operator("fmul", "mul")
    __sub__ = _operator("fsub", "sub")
    __truediv__ = __floordiv__ = _operator("fdiv", "udiv")
    __mod__ = _operator("frem", "urem")
    __and__ = _operator("", "and_")
    __or__ = _operator("", "or_")
    __lshift__ = _operator("", "shl")

    def like(self, other: "Operand") -> "Value":
        if not isinstance(other, Value):
            return constant(other, self.raw.type)
        return other if other.raw.type == self.raw.type else other.spread()

    def spread(self) -> "Value":
        """This scalar in every lane."""
        empty = ir.Constant(ir.VectorType(self.raw.type, LANES), ir.Undefined)
        return Value(emit().insert_element(empty, self.raw, INT(0))).pick([0] * LANES)

    def pick(self, lanes: list[int], following: "Value | None" = None) -> "Value":
        mask = ir.Constant(ir.VectorType(INT, len(lanes)), lanes)
        return Value(emit().shuffle_vector(self.raw, (following or self).raw, mask))

    def reduce(self, combine: Callable[["Value", "Value"], "Value"]) -> "Value":
        folded = self
        for distance in (8, 4, 2, 1):
            folded = combine(folded, folded.pick([lane ^ distance for lane in range(LANES)]))
        return Value(emit().extract_element(folded.raw, INT(0)))

    def view(self, type: ir.Type) -> "Value":
        return Value(emit().bitcast(self.raw, type))

    def to_floats(self) -> "Value":
        return Value(emit().sitofp(self.raw, FLOATS))

    def to_index(self) -> "Value":
        return Value(emit().sext(self.raw, INDEX))


Operand = Value | float


def constant(number: float, type: ir.Type = FLOATS) -> Value:
    return Value(ir.Constant(type, [number] * type.count if isinstance(type, ir.VectorType) else number))


def intrinsic(name: str, result: ir.Type, *arguments: Value) -> Value:
    signature = ir.FunctionType(result, [argument.raw.type for argument in arguments])
    function = emit().module.declare_intrinsic(f"llvm.{name}", fnty=signature)
    return Value(emit().call(function, [argument.raw for argument in arguments]))


@dataclass(frozen=True)
class Pointer:
    """An address, counted in 32-bit numbers. `pointer[i]` is the vector that starts at i."""

    raw: ir.Value
    type: ir.VectorType = field(default_factory=lambda: FLOATS)

    def __add__(self, offset: Value | int) -> "Pointer":
        index = offset.raw if isinstance(offset, Value) else INDEX(offset)
        return Pointer(emit().gep(self.raw, [index], source_etype=INT), self.type)

    def __getitem__(self, offset: Value | int) -> Value:
        return Value(emit().load((self + offset).raw, typ=self.type, align=4))

    def __setitem__(self, offset: Value | int, value: Value) -> None:
        emit().store(value.raw, (self + offset).raw, align=4)

    def scalar(self, offset: Value | int) -> Value:
        return Value(emit().load((self + offset).raw, typ=self.type.element))

    def view(self, type: ir.VectorType) -> "Pointer":
        return Pointer(self.raw, type)


class Cell:
    """A variable that a `loop` can change. It ends up in a register."""

    def __init__(self, initial: Value) -> None:
        with emit().goto_entry_block():
            self._slot = emit().alloca(initial.raw.type)
        self.value = initial

    @property
    def value(self) -> Value:
        return Value(emit().load(self._slot))

    @value.setter
    def value(self, value: Value) -> None:
        emit().store(value.raw, self._slot)


def scratch(size: int, type: ir.VectorType = FLOATS) -> Pointer:
    """Room for `size` numbers in the calling thread's workspace."""
    trace = _trace.get()
    start = Pointer(trace.workspace, type) + trace.used
    trace.used += -(-size // LANES) * LANES
    return start


def loop(stop: Value | int, step: int = 1) -> Iterator[Value]:
    """Like `range(0, stop, step)`, for a `stop` above zero."""
    counter = Cell(constant(0, INDEX))
    body, after = emit().append_basic_block(), emit().append_basic_block()
    emit().branch(body)
    emit().position_at_end(body)
    yield (index := counter.value)
    counter.value = index + step
    emit().cbranch(emit().icmp_signed("<", counter.value.raw, index.like(stop).raw), body, after)
    emit().position_at_end(after)


@contextmanager
def when(flag: Value) -> Iterator[None]:
    with emit().if_then(emit().icmp_signed("!=", flag.raw, INDEX(0))):
        yield


def aligned(size: int, dtype: Any = np.float32) -> NDArray[Any]:
    """Zeros of 32 bits that start on a cache line."""
    room = np.zeros(size + LANES, dtype)
    start = -room.ctypes.data // 4 % LANES
    return room[start : start + size]


class Kernel:
    """A function of `Pointer` and `Value` parameters, compiled. It runs on arrays and integers without the GIL."""

    def __init__(self, function: Callable[..., None]) -> None:
        kinds = [parameter.annotation for parameter in inspect.signature(function).parameters.values()]
        types = [ir.PointerType() if kind is Pointer else INDEX for kind in [Pointer, *kinds]]
        definition = ir.Function(ir.Module(), ir.FunctionType(ir.VoidType(), types), "kernel")
        entry, body = definition.append_basic_block(), definition.append_basic_block()
        ir.IRBuilder(entry).branch(body)
        workspace, *arguments = definition.args
        _trace.set(trace := _Trace(ir.IRBuilder(body), workspace))
        function(*[kind(argument) for kind, argument in zip(kinds, arguments, strict=True)])
        trace.builder.ret_void()
        self._workspace_size, self._own = trace.used, threading.local()
        self._code = _compile(definition.module)
        address = self._code.get_function_address("kernel")
        self._function = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * len(types))(address)

    def __call__(self, *arguments: NDArray[Any] | int) -> None:
        if not hasattr(self._own, "workspace"):  # One that threads took in turns would move from cache to cache.
            self._own.workspace = aligned(self._workspace_size)
        passed = self._own.workspace, *arguments
        self._function(*[item if isinstance(item, int) else item.ctypes.data for item in passed])


def _compile(source: ir.Module) -> binding.ExecutionEngine:
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    features = binding.get_host_cpu_features()
    # Without VNNI the products are 256 bits wide, and wider registers would be split and joined around each one.
    narrower = "" if features.get("avx512vnni") else ",-avx512f"
    target = binding.Target.from_default_triple()
    machine = target.create_target_machine(binding.get_host_cpu_name(), features.flatten() + narrower, jit=True)
    module = binding.parse_assembly(str(source), binding.create_context())
    module.verify()
    passes = binding.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.run(module, binding.create_pass_builder(machine, binding.create_pipeline_tuning_options()))
    code = binding.create_mcjit_compiler(module, machine)
    code.finalize_object()
    return code
