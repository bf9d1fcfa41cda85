"""Portable SIMD: `Vector` emits LLVM vector code, and `define_intrinsic` makes it callable.

LLVM lowers the code for the CPU, with equal results on all. Nothing checks bounds: the caller keeps
the full width inside the array. Byte order is little-endian.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from undup.kernels.cache import get_cpu_features

ARRAY = object()
"""The type of an array argument of an intrinsic, which receives the array's data pointer."""

_I32, _I64 = ir.IntType(32), ir.IntType(64)


def define_intrinsic(result_type: Any, *argument_types: Any) -> Callable[[Callable[..., Any]], Any]:
    """Turn `emit(builder, *values)` into a function that kernels call."""

    def create_intrinsic(emit: Callable[..., Any]) -> Any:
        def generate_code(context: Any, builder: Any, signature: Any, packed: Any) -> Any:
            values = [
                context.make_array(actual_type)(context, builder, value).data
                if argument_type is ARRAY
                else context.cast(builder, value, actual_type, argument_type)
                for argument_type, actual_type, value in zip(
                    argument_types,
                    signature.args[0],
                    cgutils.unpack_tuple(builder, packed[0]),
                    strict=True,
                )
            ]
            value = emit(builder, *values)
            return context.get_dummy_value() if result_type is types.void else value

        def infer_signature(_: Any, *actual_types: Any) -> Any:
            return result_type(types.StarArgTuple.from_types(actual_types)), generate_code

        infer_signature.__name__, infer_signature.__doc__ = emit.__name__, emit.__doc__
        return intrinsic(infer_signature)

    return create_intrinsic


def emit_load(builder: Any, data: Any, index: Any, value_type: Any) -> Any:
    pointer = builder.bitcast(builder.gep(data, [index]), value_type.as_pointer())
    return builder.load(pointer, align=1)


def emit_store(builder: Any, data: Any, index: Any, value: Any) -> None:
    pointer = builder.bitcast(builder.gep(data, [index]), value.type.as_pointer())
    builder.store(value, pointer, align=1)


def _define_operator(instruction: str, *arguments: str) -> Callable[["Vector", Any], "Vector"]:
    def apply_operator(left: "Vector", right: Any) -> "Vector":
        emit = getattr(left.builder, instruction)
        return Vector(left.builder, emit(*arguments, left.value, left.coerce_operand(right)))

    return apply_operator


@dataclass(frozen=True, eq=False)
class Vector:
    """Lanes of unsigned integers, or of flags, while an intrinsic is emitted.

    Operators work on each lane and wrap around. Their right operand is a `Vector`, a list with one
    constant per lane, or a constant or LLVM scalar for all lanes.
    """

    builder: Any
    value: Any

    __add__ = _define_operator("add")
    __sub__ = _define_operator("sub")
    __mul__ = _define_operator("mul")
    __and__ = _define_operator("and_")
    __or__ = _define_operator("or_")
    __xor__ = _define_operator("xor")
    __lshift__ = _define_operator("shl")
    __rshift__ = _define_operator("lshr")
    equals = _define_operator("icmp_unsigned", "==")
    # x86 has only signed comparisons, so these take one instruction instead of two.
    is_signed_less = _define_operator("icmp_signed", "<")
    is_signed_greater = _define_operator("icmp_signed", ">")

    @classmethod
    def load_lanes(cls, builder: Any, data: Any, index: Any, lane_count: int) -> "Vector":
        vector_type = ir.VectorType(data.type.pointee, lane_count)
        return cls(builder, emit_load(builder, data, index, vector_type))

    @classmethod
    def gather_lanes(cls, builder: Any, data: Any, indices: list[Any], bits: int) -> "Vector":
        """Load `bits` bits at each `data[index]`. Gather instructions are slower on many CPUs."""
        value = ir.VectorType(ir.IntType(bits), len(indices))(ir.Undefined)
        for lane, index in enumerate(indices):
            element = emit_load(builder, data, index, ir.IntType(bits))
            value = builder.insert_element(value, element, _I32(lane))
        return cls(builder, value)

    @property
    def lane_count(self) -> int:
        return int(self.value.type.count)

    def store_lanes(self, data: Any, index: Any) -> None:
        emit_store(self.builder, data, index, self.value)

    def __invert__(self) -> "Vector":
        return Vector(self.builder, self.builder.not_(self.value))

    def is_in_range(self, low: int, high: int) -> "Vector":
        """Return the flags of `low <= lane <= high`."""
        sign_bit = 1 << self.value.type.element.width - 1
        flags: Vector = (self + (sign_bit - low)).is_signed_less(sign_bit + high - low + 1)
        return flags

    def replace_where(self, flags: "Vector", replacement: Any) -> "Vector":
        selected = self.builder.select(flags.value, self.coerce_operand(replacement), self.value)
        return Vector(self.builder, selected)

    def convert_lanes(self, bits: int) -> "Vector":
        """Truncate or zero-extend each lane to `bits`."""
        convert = self.builder.zext if bits > self.value.type.element.width else self.builder.trunc
        vector_type = ir.VectorType(ir.IntType(bits), self.lane_count)
        return Vector(self.builder, convert(self.value, vector_type))

    def view_lanes(self, bits: int) -> "Vector":
        """Reinterpret the same bits as lanes of `bits`."""
        lane_count = self.lane_count * self.value.type.element.width // bits
        vector_type = ir.VectorType(ir.IntType(bits), lane_count)
        return Vector(self.builder, self.builder.bitcast(self.value, vector_type))

    def select_lanes(self, lanes: Iterable[int], following: "Vector | None" = None) -> "Vector":
        """Return the given `lanes` of the concatenation of this vector and `following`."""
        lanes = list(lanes)
        indices = ir.VectorType(_I32, len(lanes))(lanes)
        shuffled = self.builder.shuffle_vector(self.value, (following or self).value, indices)
        return Vector(self.builder, shuffled)

    def look_up_bytes(self, table: "Vector") -> "Vector":
        """Replace each byte, which must be below 16, by that one of the 16 bytes of `table`."""
        features = get_cpu_features().split(",")
        width = 32 if "+avx2" in features else 16
        if self.lane_count > width:
            half = self.lane_count // 2
            low, high = (
                self.select_lanes(range(start, start + half)).look_up_bytes(table)
                for start in (0, half)
            )
            return low.select_lanes(range(self.lane_count), high)
        if "+ssse3" in features:  # LLVM does not reliably derive these from the code below.
            name = "avx2.pshuf.b" if self.lane_count == 32 else "ssse3.pshuf.b.128"
            signature = ir.FunctionType(self.value.type, [self.value.type] * 2)
            module = self.builder.module
            function = cgutils.get_or_insert_function(module, signature, f"llvm.x86.{name}")
            repeated = table.select_lanes(lane % 16 for lane in range(self.lane_count))
            return Vector(self.builder, self.builder.call(function, [repeated.value, self.value]))
        result = self.value.type(ir.Undefined)
        for lane in map(_I32, range(self.lane_count)):
            index = self.builder.extract_element(self.value, lane)
            byte = self.builder.extract_element(table.value, index)
            result = self.builder.insert_element(result, byte, lane)
        return Vector(self.builder, result)

    def is_one_of(self, ascii_bytes: bytes) -> "Vector":
        """Return the flags of the bytes that are in `ascii_bytes`, by one lookup per nibble."""
        zeros = self.select_lanes(range(16)) & 0
        rows = [sum({1 << (b >> 4) for b in ascii_bytes if b & 15 == low}) for low in range(16)]
        row_sets = (self & 15).look_up_bytes(zeros | rows)
        row_bits = (self >> 4).look_up_bytes(zeros | [1 << high for high in range(16)])
        return ~(row_sets & row_bits).equals(0)

    def list_lanes(self) -> list[Any]:
        """Return each lane as a 64-bit scalar."""
        return [
            self.builder.zext(self.builder.extract_element(self.value, _I32(lane)), _I64)
            for lane in range(self.lane_count)
        ]

    def to_mask(self) -> Any:
        """Return the 64-bit scalar whose bit `i` is flag `i`."""
        bits = self.builder.bitcast(self.value, ir.IntType(self.lane_count))
        return self.builder.zext(bits, _I64)

    def coerce_operand(self, operand: Any) -> Any:
        vector_type = self.value.type
        if isinstance(operand, Vector):
            return operand.value
        if isinstance(operand, int | list):
            constants = operand if isinstance(operand, list) else [operand] * self.lane_count
            return vector_type([value % (1 << vector_type.element.width) for value in constants])
        scalar = self.builder.trunc(operand, vector_type.element)
        first_lane = self.builder.insert_element(vector_type(ir.Undefined), scalar, _I32(0))
        return Vector(self.builder, first_lane).select_lanes([0] * self.lane_count).value


def load_indices(builder: Any, indices: Any, start: Any, count: int, stride: int = 1) -> list[Any]:
    """Load the first `count` of `indices[start::stride]` as 64-bit scalars."""
    pointer = builder.gep(indices, [start])
    pointers = (builder.gep(pointer, [_I64(i * stride)]) for i in range(count))
    # As atomic loads, they are not merged into a vector load with slower lane extractions.
    return [
        builder.zext(builder.load_atomic(p, "monotonic", indices.type.pointee.width // 8), _I64)
        for p in pointers
    ]
