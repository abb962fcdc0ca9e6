"""Vectors and raw pointers for numba, on LLVM's portable vector instructions.

A vector is sixteen numbers, its *lanes*, that one instruction works on together. `a + b` adds lane by lane,
and in `a + 1` the 1 fills every lane. The width is the same on every processor: LLVM splits a vector over
narrower registers, so results do not depend on the machine.

Comparisons read integers as signed, which narrower processors do faster; `minimum` and `maximum` do not.
Pointers index like arrays, with no bounds and no negative indices. Row i of one is its i-th vector.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 16
HALF = LANES // 2
WORDS = 2 * LANES  # 16-bit values in a vector, which is as long as a cache line
_INDEX = ir.IntType(32)


class Vector(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Vector({dtype})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        lane = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(lane, LANES))


def instruction(returns: Callable[..., Any]) -> Callable[[Callable[..., Any]], Any]:
    """Make `emit(context, builder, signature, *values)` callable from compiled code.

    `returns` maps the arguments' types to the result's. numba reads the arity from its parameters.
    """

    def define(emit: Callable[..., Any]) -> Any:
        type_callable(emit)(lambda _: returns)
        lower_builtin(emit, types.VarArg(types.Any))(lambda c, b, s, values: emit(c, b, s, *values))
        return emit

    return define


def _call(builder: Any, name: str, returns: Any, *values: Any) -> Any:
    vector = values[0].type
    lane = "f32" if isinstance(vector.element, ir.FloatType) else str(vector.element)
    kind = ir.FunctionType(returns, [value.type for value in values])
    return builder.call(
        cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{vector.count}{lane}"), values
    )


def _shuffle(builder: Any, vector: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.Constant(ir.VectorType(_INDEX, len(order)), order))


def _as_vector(context: Any, builder: Any, value: Any, kind: Any, vector: Vector) -> Any:
    if isinstance(kind, Vector):
        return value
    lane = context.cast(builder, value, kind, vector.dtype)
    empty = ir.Constant(context.get_value_type(vector), ir.Undefined)
    return _shuffle(builder, builder.insert_element(empty, lane, _INDEX(0)), [0] * LANES)


def _address(builder: Any, pointer: Any, index: Any, vector: Any) -> Any:
    return builder.bitcast(builder.gep(pointer, [index]), vector.as_pointer())


def _define_operator(operators: list[Any], on_floats: str, on_integers: str, compares: bool = False) -> None:
    def returns(left: Any, right: Any) -> Any:
        if isinstance(left, Vector) and (right == left or not isinstance(right, Vector)):
            return Vector(types.boolean) if compares else left
        return None

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind, floats = signature.args[0], isinstance(signature.args[0].dtype, types.Float)
        operands = values[0], _as_vector(context, builder, values[1], signature.args[1], kind)
        if compares:
            return (builder.fcmp_ordered if floats else builder.icmp_signed)(on_floats, *operands)
        return getattr(builder, on_floats if floats else on_integers)(*operands)

    for function in operators:
        type_callable(function)(lambda _: returns)
        lower_builtin(function, Vector, types.Any)(emit)


_define_operator([operator.add, operator.iadd], "fadd", "add")
_define_operator([operator.sub, operator.isub], "fsub", "sub")
_define_operator([operator.mul], "fmul", "mul")
_define_operator([operator.truediv], "fdiv", "udiv")
_define_operator([operator.and_, operator.iand], "", "and_")
_define_operator([operator.or_], "", "or_")
_define_operator([operator.xor], "", "xor")
_define_operator([operator.lshift], "", "shl")
_define_operator([operator.rshift], "", "lshr")
for _function, _symbol in {operator.gt: ">", operator.ge: ">=", operator.lt: "<", operator.eq: "=="}.items():
    _define_operator([_function], _symbol, _symbol, compares=True)


@intrinsic
def pointers(_: Any, bundle: Any) -> Any:
    """The same named tuple, with a pointer in place of each (contiguous) array."""
    kinds = [types.CPointer(kind.dtype) if isinstance(kind, types.Array) else kind for kind in bundle]
    result = types.BaseTuple.from_types(kinds, bundle.instance_class)

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        fields = [
            context.make_array(kind)(context, builder, field).data if isinstance(kind, types.Array) else field
            for kind, field in zip(bundle, cgutils.unpack_tuple(builder, values[0]), strict=True)
        ]
        return context.make_tuple(builder, result, fields)

    return result(bundle), emit


@instruction(lambda bundle: types.Module(bundle.instance_class))
def class_of(context: Any, builder: Any, signature: Any, bundle: Any) -> Any:
    """A named tuple's class, to call its steps by: `class_of(a).f(a)` is `a.f()`, fixed when compiled."""
    return context.get_dummy_value()


@instruction(lambda: types.none)
def never_inline(context: Any, builder: Any, signature: Any) -> Any:
    """Make the step that calls this a function of its own, so that its loops have all the registers."""
    builder.function.attributes.discard("alwaysinline")
    builder.function.attributes.add("noinline")
    return context.get_dummy_value()


@instruction(lambda pointer, index: pointer)
def advance(context: Any, builder: Any, signature: Any, pointer: Any, index: Any) -> Any:
    """The pointer to pointer[index]."""
    return builder.gep(pointer, [context.cast(builder, index, signature.args[1], types.int64)])


@instruction(lambda pointer, index: types.none)
def prefetch(context: Any, builder: Any, signature: Any, pointer: Any, index: Any) -> Any:
    """Ask for pointer[index] ahead of its use. The address need not be valid."""
    address = _address(builder, pointer, index, ir.IntType(8))
    kind = ir.FunctionType(ir.VoidType(), [address.type, _INDEX, _INDEX, _INDEX])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    builder.call(function, [address, _INDEX(0), _INDEX(3), _INDEX(1)])
    return context.get_dummy_value()


@instruction(lambda pointer, row: Vector(pointer.dtype))
def load(context: Any, builder: Any, signature: Any, pointer: Any, row: Any) -> Any:
    """The vector pointer[16 row : 16 row + 16]."""
    vector = context.get_value_type(signature.return_type)
    return builder.load(builder.gep(builder.bitcast(pointer, vector.as_pointer()), [row]), align=2)


@instruction(lambda pointer, row, vector: types.none if pointer.dtype == vector.dtype else None)
def store(context: Any, builder: Any, signature: Any, pointer: Any, row: Any, vector: Any) -> Any:
    builder.store(vector, builder.gep(builder.bitcast(pointer, vector.type.as_pointer()), [row]), align=2)
    return context.get_dummy_value()


@instruction(lambda pointer, row, vector: types.none if pointer.dtype == vector.dtype else None)
def store_half(context: Any, builder: Any, signature: Any, pointer: Any, row: Any, vector: Any) -> Any:
    """Write the lower half to pointer[8 row : 8 row + 8]."""
    half = _shuffle(builder, vector, list(range(HALF)))
    builder.store(half, builder.gep(builder.bitcast(pointer, half.type.as_pointer()), [row]), align=2)
    return context.get_dummy_value()


@instruction(lambda pointer, size, columns: Vector(types.uint32))
def gather_half(context: Any, builder: Any, signature: Any, pointer: Any, size: Any, columns: Any) -> Any:
    """pointer[columns] in the lower half, from `size` 16-bit values."""
    if "+avx512bw" not in context.codegen().magic_tuple()[2]:
        return _one_by_one(builder, pointer, columns)
    gathered = cgutils.alloca_once(builder, columns.type)
    one, two = (builder.icmp_signed("==", size, size.type(count * WORDS)) for count in (1, 2))
    with builder.if_else(builder.or_(one, two)) as (whole_vectors, any_other):
        with whole_vectors:
            builder.store(_all_at_once(builder, pointer, size, columns), gathered)
        with any_other:
            builder.store(_one_by_one(builder, pointer, columns), gathered)
    return builder.load(gathered)


def _one_by_one(builder: Any, pointer: Any, columns: Any) -> Any:
    lanes = ir.Constant(ir.VectorType(ir.IntType(16), LANES), ir.Undefined)
    for lane in map(_INDEX, range(HALF)):
        column = builder.zext(builder.extract_element(columns, lane), ir.IntType(64))
        lanes = builder.insert_element(lanes, builder.load(builder.gep(pointer, [column])), lane)
    return builder.zext(lanes, columns.type)


def _all_at_once(builder: Any, pointer: Any, size: Any, columns: Any) -> Any:
    """AVX-512 picks 16-bit values from two vectors in one instruction. Here the two may be the same."""
    words = ir.VectorType(ir.IntType(16), WORDS)
    starts = size.type(0), builder.sub(size, size.type(WORDS))
    low, high = (builder.load(_address(builder, pointer, start, words), align=2) for start in starts)
    kind = ir.FunctionType(words, [words] * 3)
    pick = cgutils.get_or_insert_function(builder.module, kind, "llvm.x86.avx512.vpermi2var.hi.512")
    picked = builder.call(pick, [low, builder.bitcast(columns, words), high])
    return builder.and_(builder.bitcast(picked, columns.type), ir.Constant(columns.type, [0xFFFF] * LANES))


def _fill(context: Any, builder: Any, signature: Any, value: Any) -> Any:
    return _as_vector(context, builder, value, signature.args[0], signature.return_type)


@instruction(lambda value: Vector(types.float32))
def floats(context: Any, builder: Any, signature: Any, value: Any) -> Any:
    """A number in every lane, or a vector of integers below 2^31, as float32."""
    if isinstance(signature.args[0], Vector):
        return builder.sitofp(value, context.get_value_type(signature.return_type))
    return _fill(context, builder, signature, value)


@instruction(lambda value: Vector(types.float64))
def doubles(context: Any, builder: Any, signature: Any, value: Any) -> Any:
    """A number in every lane, as float64."""
    return _fill(context, builder, signature, value)


@instruction(lambda value: Vector(types.uint32))
def integers(context: Any, builder: Any, signature: Any, value: Any) -> Any:
    """A number in every lane, or a vector of floats rounded towards 0, as uint32."""
    if isinstance(signature.args[0], Vector):
        return builder.fptosi(value, context.get_value_type(signature.return_type))
    return _fill(context, builder, signature, value)


@instruction(lambda: Vector(types.boolean))
def lower_half(context: Any, builder: Any, signature: Any) -> Any:
    return ir.Constant(ir.VectorType(ir.IntType(1), LANES), [int(lane < HALF) for lane in range(LANES)])


@instruction(lambda vector: vector)
def swap_halves(context: Any, builder: Any, signature: Any, vector: Any) -> Any:
    return _shuffle(builder, vector, [lane ^ HALF for lane in range(LANES)])


@instruction(lambda condition, yes, no: yes if yes == no else types.int64)
def where(context: Any, builder: Any, signature: Any, condition: Any, yes: Any, no: Any) -> Any:
    """A choice without a branch: lane by lane between vectors, or between two integers."""
    yes, no = (
        context.cast(builder, value, kind, signature.return_type)
        for value, kind in zip((yes, no), signature.args[1:], strict=True)
    )
    choice = builder.select(condition, yes, no)
    choice.set_metadata("unpredictable", builder.module.add_metadata([]))
    return choice


@instruction(lambda a, b, c: a)
def multiply_add(context: Any, builder: Any, signature: Any, a: Any, b: Any, c: Any) -> Any:
    return _call(builder, "fmuladd", a.type, a, b, c)


@instruction(lambda condition, sums, amounts: sums)
def add_where(context: Any, builder: Any, signature: Any, condition: Any, sums: Any, amounts: Any) -> Any:
    """Floats: sums + amounts in the lanes where the condition holds, and sums in the others."""
    chosen = builder.select(condition, amounts, ir.Constant(amounts.type, None))
    return builder.fadd(sums, chosen, flags=["nsz"])  # with no regard for -0, AVX-512 does both in one


@instruction(lambda values, limit, amounts: amounts)
def bytes_above(context: Any, builder: Any, signature: Any, values: Any, limit: Any, amounts: Any) -> Any:
    """Reads each lane as four signed bytes: the amounts' where the values' exceed the limit's, or else 0."""
    kind = ir.VectorType(ir.IntType(8), 4 * LANES)
    above = builder.icmp_signed(">", builder.bitcast(values, kind), builder.bitcast(limit, kind))
    return builder.bitcast(
        builder.select(above, builder.bitcast(amounts, kind), ir.Constant(kind, None)), amounts.type
    )


@instruction(lambda a, b: a)
def minimum(context: Any, builder: Any, signature: Any, a: Any, b: Any) -> Any:
    if isinstance(signature.return_type.dtype, types.Float):
        return builder.select(builder.fcmp_ordered("<", a, b), a, b)
    return _call(builder, "umin", a.type, a, b)


@instruction(lambda a, b: a)
def maximum(context: Any, builder: Any, signature: Any, a: Any, b: Any) -> Any:
    if isinstance(signature.return_type.dtype, types.Float):
        return builder.select(builder.fcmp_ordered(">", a, b), a, b)
    return _call(builder, "umax", a.type, a, b)


@instruction(lambda vector: types.float32)
def largest(context: Any, builder: Any, signature: Any, vector: Any) -> Any:
    """The largest lane of floats, of which none is NaN and at most one value is negative."""
    bits = builder.bitcast(vector, ir.VectorType(_INDEX, LANES))
    return builder.bitcast(_call(builder, "vector.reduce.smax", _INDEX, bits), ir.FloatType())


@instruction(lambda vector: types.int32)
def total(context: Any, builder: Any, signature: Any, vector: Any) -> Any:
    """The sum of integer lanes, read as signed."""
    return _call(builder, "vector.reduce.add", _INDEX, vector)


@instruction(lambda vector: types.float32)
def sum_lanes(context: Any, builder: Any, signature: Any, vector: Any) -> Any:
    """The sum of float lanes, added in pairs, in the same order on every processor."""
    for gap in (8, 4, 2, 1):
        vector = builder.fadd(vector, _shuffle(builder, vector, [lane ^ gap for lane in range(LANES)]))
    return builder.extract_element(vector, _INDEX(0))


def _bits(builder: Any, mask: Any) -> Any:
    return builder.zext(builder.bitcast(mask, ir.IntType(LANES)), ir.IntType(64))


@instruction(lambda mask: types.int64)
def count(context: Any, builder: Any, signature: Any, mask: Any) -> Any:
    return builder.ctpop(_bits(builder, mask))


@instruction(lambda mask: types.int64)
def first_lane(context: Any, builder: Any, signature: Any, mask: Any) -> Any:
    return builder.cttz(_bits(builder, mask), cgutils.false_bit)


def _lanes_in_register(context: Any) -> int:
    triple, _, features = context.codegen().magic_tuple()
    return LANES if "+avx512f" in features else HALF if triple.startswith("x86") else 4


def network(pairs: list[tuple[int, int]]) -> Any:
    """A step `(pointer)` that puts each pair of integer rows in order, lane by lane, within registers.

    Sixteen whole rows would not fit in a narrow processor's registers. So it takes as many lanes at a time as
    one register holds, and keeps a row only from its first pair to its last.
    """

    def emit(context: Any, builder: Any, signature: Any, pointer: Any) -> Any:
        width = _lanes_in_register(context)
        n_parts = LANES // width
        parts = builder.bitcast(pointer, ir.VectorType(_INDEX, width).as_pointer())
        with cgutils.for_range(builder, cgutils.intp_t(n_parts)) as part:
            first = builder.gep(parts, [part.index])
            held: dict[int, Any] = {}
            for number, pair in enumerate(pairs):
                places = [builder.gep(first, [_INDEX(row * n_parts)]) for row in pair]
                a, b = (
                    held.get(row) or builder.load(at, align=4) for row, at in zip(pair, places, strict=True)
                )
                for row, at, end in zip(pair, places, ("umin", "umax"), strict=True):
                    held[row] = _call(builder, end, a.type, a, b)
                    if not any(row in later for later in pairs[number + 1 :]):
                        builder.store(held[row], at, align=4)
        return context.get_dummy_value()

    return instruction(lambda pointer: types.none)(emit)


@instruction(lambda sums, amounts: types.none)
def add_four(context: Any, builder: Any, signature: Any, sums: Any, amounts: Any) -> Any:
    """sums[:4] += amounts[:4], for two pointers to floats."""
    to, source = (
        builder.bitcast(each, ir.VectorType(ir.FloatType(), 4).as_pointer()) for each in (sums, amounts)
    )
    builder.store(builder.fadd(builder.load(to, align=4), builder.load(source, align=4)), to, align=4)
    return context.get_dummy_value()
