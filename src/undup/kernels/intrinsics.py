"""SIMD and bit operations that Numba lacks, for use inside kernels.

They emit portable LLVM vector code, which LLVM lowers for the CPU. None checks bounds: the caller
keeps the full width inside the array. All assume little-endian byte order.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from undup.kernels.cache import get_cpu_features
from undup.kernels.vectors import ARRAY, Vector, define_intrinsic, emit_load, emit_store

BLOCK_SIZE = 64
"""The number of values that a block operation covers, one for each bit of a mask."""

_I8, _I32, _I64, _I128 = (ir.IntType(bits) for bits in (8, 32, 64, 128))
_BYTES = ir.VectorType(_I8, BLOCK_SIZE)


def _emit_splat(builder: Any, value: Any, count: int = BLOCK_SIZE) -> Any:
    first_lane = builder.insert_element(
        ir.VectorType(value.type, count)(ir.Undefined), value, _I32(0)
    )
    return builder.shuffle_vector(first_lane, first_lane, ir.VectorType(_I32, count)(None))


def _has_compress_instruction() -> bool:
    """Without the instruction, LLVM's emulation is slower than copying single values."""
    return "+avx512vbmi2" in get_cpu_features()


def _emit_compress(builder: Any, values: Any, bits: Any) -> Any:
    value_type = values.type
    flags = builder.bitcast(bits, ir.VectorType(ir.IntType(1), value_type.count))
    name = f"llvm.experimental.vector.compress.v{value_type.count}{value_type.element}"
    signature = ir.FunctionType(value_type, [value_type, flags.type, value_type])
    function = cgutils.get_or_insert_function(builder.module, signature, name)
    return builder.call(function, [values, flags, value_type(ir.Undefined)])


@define_intrinsic(types.uint64, ARRAY, types.int64)
def load_u64(builder: Any, data: Any, index: Any) -> Any:
    """Read eight bytes at `data[index]`, unaligned."""
    return emit_load(builder, data, index, _I64)


@define_intrinsic(types.void, ARRAY, types.int64, types.uint64)
def store_u64(builder: Any, data: Any, index: Any, value: Any) -> None:
    """Write eight bytes at `data[index]`, unaligned."""
    emit_store(builder, data, index, value)


@define_intrinsic(types.void, ARRAY, types.int64, types.uint32)
def store_u32(builder: Any, data: Any, index: Any, value: Any) -> None:
    """Write the lowest four bytes of `value` at `data[index]`, unaligned."""
    emit_store(builder, data, index, value)


@define_intrinsic(types.uint64, ARRAY, types.int64, types.uint8)
def mask_equal(builder: Any, data: Any, index: Any, byte: Any) -> Any:
    """Return the mask whose bit `i` is `data[index + i] == byte`."""
    block = emit_load(builder, data, index, _BYTES)
    return builder.bitcast(builder.icmp_unsigned("==", block, _emit_splat(builder, byte)), _I64)


@define_intrinsic(types.int64, ARRAY, types.int64, ARRAY, types.int64)
def count_matching_bytes(
    builder: Any, left: Any, left_index: Any, right: Any, right_index: Any
) -> Any:
    """Count the leading bytes, up to a block, in which the two ranges are equal."""
    blocks = (
        emit_load(builder, left, left_index, _BYTES),
        emit_load(builder, right, right_index, _BYTES),
    )
    differing = builder.bitcast(builder.icmp_unsigned("!=", *blocks), _I64)
    return builder.cttz(differing, ir.IntType(1)(0))


@define_intrinsic(types.uint64, ARRAY, types.int64, types.uint8, types.uint8)
def mask_in_range(builder: Any, data: Any, index: Any, low: Any, high: Any) -> Any:
    """Return the mask whose bit `i` is `low <= data[index + i] <= high`."""
    # Adding `bias` maps `low` to the smallest signed byte, so that one comparison suffices.
    bias = builder.sub(_I8(0x80), low)
    biased = Vector.load_lanes(builder, data, index, BLOCK_SIZE) + bias
    return (~biased.is_signed_greater(builder.add(high, bias))).to_mask()


def define_byte_mask(ascii_bytes: bytes) -> Any:
    """Return an intrinsic like `mask_equal(data, index, byte)` for any `byte` of `ascii_bytes`."""

    @define_intrinsic(types.uint64, ARRAY, types.int64)
    def mask_bytes(builder: Any, data: Any, index: Any) -> Any:
        return Vector.load_lanes(builder, data, index, BLOCK_SIZE).is_one_of(ascii_bytes).to_mask()

    return mask_bytes


@define_intrinsic(types.uint64, ARRAY, types.int64, types.int64)
def mask_less_than(builder: Any, data: Any, index: Any, limit: Any) -> Any:
    """For signed values of any width, return the mask of `data[index + i] < limit`."""
    value_type = data.type.pointee
    block = emit_load(builder, data, index, ir.VectorType(value_type, BLOCK_SIZE))
    limits = _emit_splat(builder, builder.trunc(limit, value_type))
    return builder.bitcast(builder.icmp_signed("<", block, limits), _I64)


@define_intrinsic(types.uint64, ARRAY, types.int64, types.uint16)
def mask_any_bits(builder: Any, data: Any, index: Any, bits: Any) -> Any:
    """For 16-bit values, return the mask whose bit `i` is `data[index + i] & bits != 0`."""
    block = emit_load(builder, data, index, ir.VectorType(bits.type, BLOCK_SIZE))
    masked = builder.and_(block, _emit_splat(builder, bits))
    return builder.bitcast(builder.icmp_unsigned("!=", masked, block.type(None)), _I64)


@define_intrinsic(types.int64, ARRAY, types.int64, ARRAY, types.int64, types.uint64)
def compress_block(
    builder: Any, target: Any, target_index: Any, data: Any, index: Any, mask: Any
) -> Any:
    """Copy each `data[index + i]` whose bit is set in `mask` to `target[target_index:]`.

    Returns the index after the last one. Values have any width. Up to a block is overwritten.
    """
    element = data.type.pointee
    lane_count = 8 * BLOCK_SIZE // element.width if _has_compress_instruction() else 1
    for first_lane in range(0, BLOCK_SIZE, lane_count):
        bits = builder.trunc(builder.lshr(mask, _I64(first_lane)), ir.IntType(lane_count))
        values = emit_load(
            builder, data, builder.add(index, _I64(first_lane)), ir.VectorType(element, lane_count)
        )
        emit_store(
            builder,
            target,
            target_index,
            _emit_compress(builder, values, bits) if lane_count > 1 else values,
        )
        target_index = builder.add(target_index, builder.ctpop(builder.zext(bits, _I64)))
    return target_index


@define_intrinsic(types.int64, ARRAY, types.int64, types.int64, types.uint64, ARRAY)
def store_bit_indices(
    builder: Any, target: Any, target_index: Any, base: Any, mask: Any, table: Any
) -> Any:
    """Implement `masks.append_bit_indices`. `table` is `COMPACTION_TABLE`."""
    index_bits = target.type.pointee.width
    if _has_compress_instruction():
        indices = Vector(builder, _emit_compress(builder, _BYTES(list(range(BLOCK_SIZE))), mask))
        (indices.convert_lanes(index_bits) + base).store_lanes(target, target_index)
        return builder.add(target_index, builder.ctpop(mask))
    bases = Vector(builder, ir.VectorType(target.type.pointee, 8)(None)) + base
    for shift in range(0, BLOCK_SIZE, 8):
        byte = builder.and_(builder.lshr(mask, _I64(shift)), _I64(0xFF))
        indices = Vector.load_lanes(builder, table, builder.shl(byte, _I64(3)), 8)
        (indices.convert_lanes(index_bits) + (bases + shift)).store_lanes(target, target_index)
        target_index = builder.add(target_index, builder.ctpop(byte))
    return target_index


@define_intrinsic(types.void, ARRAY, types.int64, ARRAY, types.int64)
def copy_block(builder: Any, target: Any, target_index: Any, data: Any, index: Any) -> None:
    """Copy a block from `data[index]` to `target[target_index]`."""
    emit_store(builder, target, target_index, emit_load(builder, data, index, _BYTES))


@define_intrinsic(types.void, ARRAY, types.int64, ARRAY, types.int64, types.uint32)
def copy_u32x8_with_offset(
    builder: Any, target: Any, target_index: Any, data: Any, index: Any, offset: Any
) -> None:
    """Copy eight 32-bit values from `data[index:]` to `target[target_index:]`, adding `offset`."""
    values = emit_load(builder, data, index, ir.VectorType(offset.type, 8))
    emit_store(builder, target, target_index, builder.add(values, _emit_splat(builder, offset, 8)))


@define_intrinsic(types.int64, types.uint64)
def count_trailing_zeros(builder: Any, bits: Any) -> Any:
    """Return the index of the lowest set bit, or 64 if `bits` is 0."""
    return builder.cttz(bits, ir.IntType(1)(0))


@define_intrinsic(types.int64, types.uint64)
def bit_length(builder: Any, bits: Any) -> Any:
    """As `int.bit_length`."""
    return builder.sub(_I64(64), builder.ctlz(bits, ir.IntType(1)(0)))


@define_intrinsic(types.int64, types.uint64)
def bit_count(builder: Any, bits: Any) -> Any:
    """As `int.bit_count`."""
    return builder.ctpop(bits)


@define_intrinsic(types.uint64, types.uint64, types.uint64)
def multiply_fold(builder: Any, left: Any, right: Any) -> Any:
    """Return the XOR of the halves of the 128-bit product, the mixing step of wyhash."""
    product = builder.mul(builder.zext(left, _I128), builder.zext(right, _I128))
    high = builder.trunc(builder.lshr(product, _I128(64)), _I64)
    return builder.xor(builder.trunc(product, _I64), high)


@define_intrinsic(types.int64, types.boolean, types.int64, types.int64)
def select_branchless(builder: Any, condition: Any, if_true: Any, if_false: Any) -> Any:
    """Return `if_true if condition else if_false`, marked unpredictable to prevent a branch."""
    choice = builder.select(condition, if_true, if_false)
    choice.set_metadata("unpredictable", builder.module.add_metadata([]))
    return choice


@define_intrinsic(types.void, ARRAY, types.int64)
def prefetch_element(builder: Any, data: Any, index: Any) -> None:
    """Start loading `data[index]` into the cache. Any index is safe."""
    pointer = builder.bitcast(builder.gep(data, [index]), _I8.as_pointer())
    value_type = ir.FunctionType(ir.VoidType(), [pointer.type, _I32, _I32, _I32])
    function = cgutils.get_or_insert_function(builder.module, value_type, "llvm.prefetch.p0")
    builder.call(function, [pointer, _I32(0), _I32(3), _I32(1)])


@define_intrinsic(types.void, types.int64, types.int64, types.int64)
def copy_memory(builder: Any, target: Any, source: Any, byte_count: Any) -> None:
    """Copy `byte_count` bytes between two addresses that do not overlap."""
    pointers = (builder.inttoptr(address, _I8.as_pointer()) for address in (target, source))
    cgutils.raw_memcpy(builder, *pointers, byte_count, 1)
