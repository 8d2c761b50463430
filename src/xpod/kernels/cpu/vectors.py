"""A SIMD vector type for Numba, so that a kernel says which values sit in lanes.

These operations are generic LLVM, which each processor lowers to what it has. All lanes
run the same instructions, so a row's result does not depend on its neighbours. Arrays
are addressed by flat position, and nothing is bounds-checked.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils, config
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

_NAMED = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
FEATURES = _NAMED.split(",")
REGISTER_BYTES = 64 if "+avx512f" in FEATURES else 32 if "+avx2" in FEATURES else 16

INT32 = ir.IntType(32)


class Vector(types.Type):  # type: ignore[misc]
    """The Numba type of `count` values of one dtype."""

    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(f"Vector({dtype}, {count})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: Vector) -> None:
        lane = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(lane, vector.count))


class Code:
    """What an operation needs while it emits its instructions."""

    def __init__(self, context: Any, builder: Any, signature: Any, values: Any) -> None:
        self.context, self.builder = context, builder
        self.types, self.values, self.result = signature.args, values, signature.return_type

    def scalar(self, position: int, dtype: Any = types.intp) -> Any:
        return self.context.cast(self.builder, self.values[position], self.types[position], dtype)

    def vector(self, position: int, vector: Any) -> Any:
        """Return an argument as a vector, repeating it if it is a scalar."""
        if not isinstance(vector, Vector):
            return self.scalar(position, vector)
        if isinstance(self.types[position], Vector):
            return self.values[position]
        return self.repeat(self.scalar(position, vector.dtype), vector.count)

    def repeat(self, value: Any, count: int) -> Any:
        empty = ir.Constant(ir.VectorType(value.type, count), ir.Undefined)
        first = self.builder.insert_element(empty, value, INT32(0))
        return self.shuffle(first, empty, [0] * count)

    def shuffle(self, first: Any, second: Any, order: list[int]) -> Any:
        mask = ir.Constant(ir.VectorType(INT32, len(order)), order)
        return self.builder.shuffle_vector(first, second, mask)

    def split(self, vector: Any, count: int) -> list[Any]:
        """Return the parts of `count` lanes each."""
        starts = range(0, vector.type.count, count)
        return [self.shuffle(vector, vector, list(range(at, at + count))) for at in starts]

    def join(self, parts: list[Any]) -> Any:
        """Return one vector of the parts, whose number is a power of two."""
        while len(parts) > 1:
            order = list(range(2 * parts[0].type.count))
            parts = [
                self.shuffle(a, b, order) for a, b in zip(parts[::2], parts[1::2], strict=True)
            ]
        return parts[0]

    def address(self, position: int) -> Any:
        """Return the address named by an array argument and the flat position after it."""
        array = self.context.make_array(self.types[position])
        data = array(self.context, self.builder, self.values[position]).data
        return self.builder.gep(data, [self.scalar(position + 1)])

    def load(self, address: Any, vector: Vector) -> Any:
        return self.builder.load(address, align=1, typ=self.context.get_value_type(vector))

    def each_lane(self, indices: Any, read: Callable[[Any], Any]) -> Any:
        """Build the result from `read` of each lane of `indices`."""
        result = ir.Constant(self.context.get_value_type(self.result), ir.Undefined)
        for lane in map(INT32, range(self.result.count)):
            value = read(self.builder.extract_element(indices, lane))
            result = self.builder.insert_element(result, value, lane)
        return result

    def call(self, name: str, *operands: Any) -> Any:
        """Call an LLVM intrinsic whose result has the type of its first operand."""
        signature = ir.FunctionType(operands[0].type, [operand.type for operand in operands])
        function = cgutils.get_or_insert_function(self.builder.module, signature, f"llvm.{name}")
        return self.builder.call(function, operands)

    def math(self, name: str, kind: Any, *operands: Any) -> Any:
        """Call one of LLVM's functions of floats or vectors of them."""
        if isinstance(kind, Vector):
            return self.call(f"{name}.v{kind.count}f{kind.dtype.bitwidth}", *operands)
        return self.call(f"{name}.f{kind.bitwidth}", *operands)


def emits(signature: Any, emit: Callable[[Code], Any]) -> Any:
    """Return what Numba expects of an intrinsic."""
    return signature, lambda *arguments: emit(Code(*arguments))


def operation(function: Callable[..., Any]) -> Any:
    """Make an intrinsic of a function from argument types to `emits`."""
    return intrinsic(prefer_literal=True)(function)


@operation
def registers(_: Any, array: Any, count: Any) -> Any:
    """Return zeros of the array's dtype that fill `count` hardware registers."""
    if not isinstance(count, types.IntegerLiteral):
        return None
    vector = Vector(array.dtype, count.literal_value * REGISTER_BYTES * 8 // array.dtype.bitwidth)
    return emits(vector(array, count), lambda code: code.context.get_constant_null(vector))


@operation
def lanes(_: Any, vector: Any) -> Any:
    """Return the number of lanes."""
    return emits(types.intp(vector), lambda code: cgutils.intp_t(vector.count))


@operation
def lane_numbers(_: Any, like: Any) -> Any:
    """Return 0, 1, 2, ... as int32."""
    kind = ir.VectorType(INT32, like.count)
    numbers = ir.Constant(kind, list(range(like.count)))
    return emits(Vector(types.int32, like.count)(like), lambda code: numbers)


@operation
def full(_: Any, like: Any, value: Any) -> Any:
    """Return `value` in every lane."""
    return emits(like(like, value), lambda code: code.vector(1, like))


@operation
def load(_: Any, array: Any, start: Any, like: Any) -> Any:
    """Return as many consecutive values as `like` has lanes."""
    vector = Vector(array.dtype, like.count)
    return emits(vector(array, start, like), lambda code: code.load(code.address(0), vector))


@operation
def store(_: Any, array: Any, start: Any, vector: Any) -> Any:
    """Write the lanes to consecutive positions."""

    def emit(code: Code) -> None:
        target = code.builder.bitcast(code.address(0), code.values[2].type.as_pointer())
        code.builder.store(code.values[2], target, align=1)

    return emits(types.void(array, start, vector), emit) if array.dtype == vector.dtype else None


@operation
def gather(_: Any, array: Any, start: Any, indices: Any) -> Any:
    """Return ``array[start + i]`` for each lane ``i`` of `indices`, none negative."""

    def emit(code: Code) -> Any:
        builder, base = code.builder, code.address(0)
        # Plain loads: as fast as the gather instruction where that is good, and far faster
        # where microcode has slowed it.
        return code.each_lane(
            code.values[2],
            lambda i: builder.load(builder.gep(base, [builder.zext(i, cgutils.intp_t)])),
        )

    return emits(Vector(array.dtype, indices.count)(array, start, indices), emit)


@operation
def prefetch(_: Any, array: Any, position: Any) -> Any:
    """Start to bring a value into the cache. The position may lie outside the array."""

    def emit(code: Code) -> None:
        address = code.builder.bitcast(code.address(0), cgutils.voidptr_t)
        signature = ir.FunctionType(ir.VoidType(), [address.type, INT32, INT32, INT32])
        call = cgutils.get_or_insert_function(code.builder.module, signature, "llvm.prefetch.p0")
        code.builder.call(call, [address, INT32(0), INT32(2), INT32(1)])  # to read data soon

    return emits(types.void(array, position), emit)


@operation
def where(_: Any, mask: Any, yes: Any, no: Any) -> Any:
    """Choose lane by lane; one of the two choices may be a scalar."""
    vector = yes if isinstance(yes, Vector) else no
    return emits(
        vector(mask, yes, no),
        lambda code: code.builder.select(
            code.values[0], code.vector(1, vector), code.vector(2, vector)
        ),
    )


@operation
def lane_bits(_: Any, mask: Any) -> Any:
    """Return an integer with one bit for each true lane."""
    return emits(types.int64(mask), _bits)


@operation
def count_true(_: Any, mask: Any) -> Any:
    """Return the number of true lanes."""
    return emits(types.int64(mask), lambda code: code.builder.ctpop(_bits(code)))


def _bits(code: Code) -> Any:
    bits = code.builder.bitcast(code.values[0], ir.IntType(code.types[0].count))
    return code.builder.zext(bits, ir.IntType(64))


@operation
def lowest_bit(_: Any, bits: Any) -> Any:
    """Return the position of the lowest bit that is set."""
    return emits(bits(bits), lambda code: code.builder.cttz(code.values[0], cgutils.true_bit))


@operation
def leading_zeros(_: Any, vector: Any) -> Any:
    """Return the number of zeros above the highest bit of each int32."""
    name = f"ctlz.v{vector.count}i32"
    return emits(vector(vector), lambda code: code.call(name, code.values[0], cgutils.false_bit))


@operation
def multiply_add(_: Any, vector: Any, factor: Any, addend: Any) -> Any:
    """Return ``vector * factor + addend``, in one instruction where there is one.

    Scalars are rounded exactly as the lanes of a vector are.
    """
    return emits(
        vector(vector, factor, addend),
        lambda code: code.math("fmuladd", vector, *(code.vector(i, vector) for i in range(3))),
    )


@operation
def sqrt(_: Any, vector: Any) -> Any:
    """Return the square roots."""
    return emits(vector(vector), lambda code: code.math("sqrt", vector, code.values[0]))


@operation
def floor(_: Any, vector: Any) -> Any:
    """Round down to whole floats."""
    return emits(vector(vector), lambda code: code.math("floor", vector, code.values[0]))


@operation
def within(_: Any, vector: Any, end: Any) -> Any:
    """Return ``0.0 <= vector < end`` in one comparison: as bits, negatives are the largest."""

    def emit(code: Code) -> Any:
        bits = ir.VectorType(ir.IntType(vector.dtype.bitwidth), vector.count)
        operands = (code.builder.bitcast(code.vector(i, vector), bits) for i in range(2))
        return code.builder.icmp_unsigned("<", *operands)

    return emits(Vector(types.boolean, vector.count)(vector, end), emit)


@operation
def truncate(_: Any, vector: Any) -> Any:
    """Round towards zero to int32. A lane out of range gives an arbitrary number."""
    kind = ir.VectorType(INT32, vector.count)
    return emits(
        Vector(types.int32, vector.count)(vector),
        lambda code: code.builder.fptosi(code.values[0], kind),
    )


@operation
def as_float(_: Any, vector: Any) -> Any:
    """Return integers as float32."""
    kind = ir.VectorType(ir.FloatType(), vector.count)
    return emits(
        Vector(types.float32, vector.count)(vector),
        lambda code: code.builder.sitofp(code.values[0], kind),
    )


@operation
def as_words(_: Any, vector: Any) -> Any:
    """Return the same bits as int32."""
    words = Vector(types.int32, vector.count * vector.dtype.bitwidth // 32)
    kind = ir.VectorType(INT32, words.count)
    return emits(words(vector), lambda code: code.builder.bitcast(code.values[0], kind))


def _define(function: Any, emit: Callable[..., Any], *, compares: bool = False) -> None:
    """Give `function` a meaning for a vector and a vector or scalar."""

    def result_type(first: Any, second: Any) -> Vector | None:
        if isinstance(first, Vector) and (first == second or isinstance(second, types.Number)):
            return Vector(types.boolean, first.count) if compares else first
        return None

    def lower(*arguments: Any) -> Any:
        code = Code(*arguments)
        vector = code.types[0]
        is_float = isinstance(vector.dtype, types.Float)
        return emit(code.builder, is_float, code.values[0], code.vector(1, vector))

    type_callable(function)(lambda _: result_type)
    for second in (Vector, types.Number):
        lower_builtin(function, Vector, second)(lower)


def _arithmetic(on_floats: str, on_integers: str) -> Callable[..., Any]:
    return lambda builder, is_float, a, b: getattr(builder, on_floats if is_float else on_integers)(
        a, b
    )


def _comparison(symbol: str) -> Callable[..., Any]:
    return lambda builder, is_float, a, b: (
        builder.fcmp_ordered if is_float else builder.icmp_signed
    )(symbol, a, b)


def _extreme(symbol: str) -> Callable[..., Any]:
    # Gives the second operand where the first is NaN.
    return lambda builder, is_float, a, b: builder.select(
        _comparison(symbol)(builder, is_float, a, b), a, b
    )


_define(operator.add, _arithmetic("fadd", "add"))
_define(operator.sub, _arithmetic("fsub", "sub"))
_define(operator.mul, _arithmetic("fmul", "mul"))
_define(operator.truediv, _arithmetic("fdiv", "sdiv"))
_define(operator.and_, _arithmetic("and_", "and_"))
_define(operator.or_, _arithmetic("or_", "or_"))
_define(operator.xor, _arithmetic("xor", "xor"))
_define(operator.rshift, _arithmetic("ashr", "ashr"))
_define(operator.lt, _comparison("<"), compares=True)
_define(operator.le, _comparison("<="), compares=True)
_define(operator.gt, _comparison(">"), compares=True)
_define(operator.ge, _comparison(">="), compares=True)
_define(operator.eq, _comparison("=="), compares=True)
_define(min, _extreme("<"))
_define(max, _extreme(">"))


def _over_lanes(combine: Callable[..., Any]) -> Any:
    """Make an operation that reduces the lanes of a vector to one value, by halves."""

    def emit(code: Code) -> Any:
        vector = code.types[0]
        total, half = code.values[0], vector.count
        while half := half // 2:
            partner = code.shuffle(total, total, [lane ^ half for lane in range(vector.count)])
            total = combine(code.builder, isinstance(vector.dtype, types.Float), total, partner)
        return code.builder.extract_element(total, INT32(0))

    return operation(lambda _, vector: emits(vector.dtype(vector), emit))


lane_sum = _over_lanes(_arithmetic("fadd", "add"))
lane_min, lane_max = _over_lanes(_extreme("<")), _over_lanes(_extreme(">"))
