"""Random nodes that compute on elements, reduce them or move them."""

import math

import numpy as np
from draws import Case, Constant, generates

f32 = np.float32


@generates("Abs", "Ceil", "Cos", "Erf", "Exp", "Floor", "HardSwish", "Mish")
@generates("Neg", "Reciprocal", "Relu", "Round", "Sigmoid", "Sign", "Sin", "Softplus")
@generates("Softsign", "Tanh", "Tan", "Atan", "Sinh", "Cosh", "Asinh", "IsNaN")
def unary(draw, _):
    return Case(draw.floats(*draw.shape(0), scale=2), opset=20)


@generates("Asin", "Acos", "Atanh", "Acosh", "Log", "Sqrt")
def partly_defined(draw, _):
    return Case(draw.floats(*draw.shape()))


@generates("Elu", "Celu", "LeakyRelu", "Selu", "HardSigmoid", "ThresholdedRelu", "Swish")
def with_alpha(draw, operator):
    return Case(
        draw.floats(*draw.shape(), scale=2),
        alpha=draw.maybe(draw.uniform(0.1, 2)),
        opset=24 if operator == "Swish" else 18,
    )


@generates("Shrink")
def shrink(draw, _):
    return Case(draw.values(draw.shape()), lambd=draw.uniform(0, 2), bias=draw.maybe(draw.uniform(0, 2)))


@generates("Gelu")
def gelu(draw, _):
    return Case(draw.floats(*draw.shape(), scale=2), approximate=draw.choice(["none", "tanh"]), opset=20)


@generates("Clip")
def clip(draw, _):
    x = draw.values(draw.shape())
    bounds = [draw.values([], x.dtype.type) for _ in range(2)]
    return Case(x, *(draw.choice([None, bound, Constant(bound)]) for bound in bounds))


@generates("Add", "Sub", "Mul", "Div", "Min", "Max", "Equal", "Less")
@generates("Greater", "LessOrEqual", "GreaterOrEqual", "Mod")
def binary(draw, operator):
    shape, dtype = draw.shape(), draw.any_type()
    largest = draw.choice([9, 2**30]) if dtype is np.int64 else 9
    a, b = (draw.values(each, dtype, largest) for each in draw.sample([shape, draw.broadcast(shape)], 2))
    b[b == 0] = 3
    return Case(
        a,
        draw.choice([b, Constant(b)]),
        fmod=(dtype is f32 or draw.flag()) * 1 if operator == "Mod" else None,
    )


@generates("BitwiseAnd", "BitwiseOr", "BitwiseXor", "BitwiseNot")
def bitwise(draw, operator):
    shape, dtype = draw.shape(), draw.choice([np.int8, np.uint8, np.int32, np.int64])
    operands = [draw.integers(each, -(2**62), 2**62, dtype) for each in (shape, draw.broadcast(shape))]
    return Case(*operands[: 1 if operator == "BitwiseNot" else 2])


@generates("BitShift")
def bit_shift(draw, _):
    shape = draw.shape()
    return Case(
        draw.integers(shape, 0, 255, np.uint8),
        draw.integers(draw.broadcast(shape), 0, 7, np.uint8),
        direction=draw.choice(["LEFT", "RIGHT"]),
    )


@generates("Pow")
def power(draw, _):
    shape = draw.shape()
    exponent = draw.integers(draw.broadcast(shape), 0, 5, draw.any_type())
    return Case(draw.values(shape, largest=60), draw.choice([exponent, Constant(exponent)]))


@generates("PRelu")
def p_relu(draw, _):
    shape = draw.shape()
    return Case(draw.floats(*shape), draw.weights(*draw.broadcast(shape)))


@generates("Where")
def where(draw, _):
    shape, dtype = draw.shape(), draw.any_type()
    return Case(
        draw.integers(draw.broadcast(shape), 0, 1, bool),
        *(draw.values(draw.broadcast(shape), dtype) for _ in range(2)),
    )


@generates("Cast")
def cast(draw, _):
    return Case(draw.values(draw.shape()), to=draw.choice([1, 3, 6, 7, 9]))


@generates(
    *(
        f"Reduce{kind}"
        for kind in ["Sum", "Mean", "Max", "Min", "Prod", "L1", "L2", "SumSquare", "LogSum", "LogSumExp"]
    )
)
def reduce(draw, operator):
    shape = draw.shape(longest=3 if operator == "ReduceProd" else 9)
    x = draw.values(shape, f32 if "Log" in operator or "Prod" in operator else None, 1000)
    x = abs(x) if operator == "ReduceLogSum" else x
    axes = draw.maybe(draw.axes(len(shape)))
    if draw.flag():
        return Case(x, axes=axes, keepdims=draw.flag(), opset=11)
    return Case(x, axes, keepdims=draw.flag(), noop_with_empty_axes=draw.flag())


@generates("ArgMax", "ArgMin")
def arg_reduce(draw, _):
    shape = draw.shape()
    return Case(
        draw.integers(shape, 0, 3, f32),
        axis=draw.axis(len(shape)),
        keepdims=draw.flag(),
        select_last_index=draw.flag(),
    )


@generates("Softmax", "LogSoftmax", "Hardmax")
def by_row(draw, _):
    shape = draw.shape(2)
    return Case(
        draw.floats(*shape, scale=3), axis=draw.maybe(draw.axis(len(shape))), opset=draw.choice([11, 13])
    )


@generates("CumSum")
def cum_sum(draw, _):
    shape = draw.shape()
    return Case(
        draw.values(shape),
        Constant(np.int64(draw.axis(len(shape)))),
        exclusive=draw.flag(),
        reverse=draw.flag(),
    )


@generates("TopK")
def top_k(draw, _):
    shape = draw.shape(longest=9)
    axis = draw.axis(len(shape))
    return Case(draw.values(shape), [draw.randint(1, shape[axis])], axis=axis, largest=draw.flag(), outputs=2)


@generates("Unique")
def unique(draw, _):
    shape = draw.shape(1, 3, 5)
    x = draw.choice([draw.integers(shape, -1, 1, f32), draw.integers(shape, -2, 2) * (2**33 + 2**31 + 1)])
    return Case(x, axis=draw.maybe(draw.axis(len(shape))), sorted=draw.flag(), outputs=4)


@generates("NonZero")
def non_zero(draw, _):
    return Case(draw.integers(draw.shape(), 0, 1, draw.any_type()))


@generates("Compress")
def compress(draw, _):
    shape = draw.shape()
    axis = draw.maybe(draw.axis(len(shape)))
    length = math.prod(shape) if axis is None else shape[axis]
    return Case(draw.values(shape), draw.integers([draw.randint(1, length)], 0, 1, bool), axis=axis)


@generates("OneHot")
def one_hot(draw, _):
    shape, depth = draw.shape(1, 3), draw.randint(1, 6)
    return Case(
        draw.integers(shape, -depth - 1, depth),
        Constant(np.int64(depth)),
        draw.floats(2),
        axis=draw.axis(len(shape) + 1),
    )


@generates("Trilu")
def trilu(draw, _):
    k = np.array(draw.randint(-7, 7))
    return Case(draw.values(draw.shape(2)), draw.choice([None, k, Constant(k)]), upper=draw.flag())


@generates("EyeLike")
def eye_like(draw, _):
    return Case(
        draw.values(draw.shape(2, 2)), k=draw.randint(-4, 4), dtype=draw.maybe(draw.choice([1, 6, 7]))
    )


@generates("ReverseSequence")
def reverse_sequence(draw, _):
    shape, time = draw.shape(2), draw.flag()
    return Case(
        draw.values(shape),
        draw.integers([shape[1 - time]], 1, shape[time]),
        time_axis=time,
        batch_axis=1 - time,
    )


@generates("Pad", "Pad")
def pad(draw, _):
    shape, mode = draw.shape(), draw.choice(["constant", "edge", "reflect", "wrap"])
    axes = draw.maybe(draw.axes(len(shape)))
    pads = []
    for size in shape if axes is None else [shape[axis] for axis in axes]:
        cuts = [draw.choice([0, 0, draw.randint(0, (size - 1) // 2)]) for _ in range(2)]
        longest = size - sum(cuts) - 1 if mode == "reflect" else 9
        pads.append([-cut or draw.randint(0, longest) for cut in cuts])
    x = draw.values(shape)
    return Case(
        x,
        [pair[end] for end in range(2) for pair in pads],
        draw.maybe(draw.values([], x.dtype.type)),
        axes,
        mode=mode,
        opset=19,
    )


@generates("CenterCropPad")
def center_crop_pad(draw, _):
    shape = draw.shape()
    axes = draw.maybe(draw.axes(len(shape)))
    return Case(draw.values(shape), draw.numbers(len(axes or shape), 1, 9), axes=axes)


@generates("Slice")
def slice_(draw, _):
    shape = draw.shape()
    axes = draw.axes(len(shape))
    steps = [draw.choice([1, 1, 2, 3, -1, -2]) for _ in axes]
    return Case(
        draw.values(shape), draw.numbers(len(axes), -8, 8), draw.numbers(len(axes), -8, 8), axes, steps
    )


@generates("Split")
def split(draw, _):
    shape, sizes = draw.shape(), draw.numbers(draw.randint(1, 4), 0, 4)
    axis = draw.axis(len(shape))
    shape[axis] = sum(sizes)
    return Case(draw.values(shape), draw.choice([sizes, np.array(sizes)]), axis=axis, outputs=len(sizes))


@generates("Concat")
def concat(draw, _):
    shape, dtype = draw.shape(), draw.any_type()
    axis = draw.randrange(len(shape))
    return Case(
        *(draw.values([*shape[:axis], size, *shape[axis + 1 :]], dtype) for size in draw.numbers(3, 0, 5)),
        axis=axis,
    )


@generates("Tile")
def tile(draw, _):
    shape = draw.shape()
    return Case(draw.values(shape), draw.numbers(len(shape), 1, 3))


@generates("Transpose")
def transpose(draw, _):
    shape = draw.shape(1, 5)
    return Case(draw.values(shape), perm=draw.maybe(draw.sample(range(len(shape)), len(shape))))


@generates("Expand")
def expand(draw, _):
    shape = draw.shape()
    return Case(draw.values(draw.broadcast(shape)), draw.broadcast(shape))


@generates("DepthToSpace", "SpaceToDepth")
def blocks(draw, operator):
    (n, c, h, w), side = draw.shape(4, 4, 3), draw.randint(1, 3)
    if operator == "SpaceToDepth":
        return Case(draw.floats(n, c, h * side, w * side), blocksize=side)
    return Case(draw.floats(n, c * side * side, h, w), blocksize=side, mode=draw.choice(["DCR", "CRD"]))


@generates("Gather", "GatherElements", "ScatterElements")
def by_index(draw, operator):
    shape = draw.shape()
    x, axis = draw.values(shape), draw.axis(len(shape))
    places = draw.shape(0, 2) if operator == "Gather" else [draw.randint(1, size) for size in shape]
    indices = draw.integers(places, -shape[axis], shape[axis] - 1)
    if operator != "ScatterElements":
        return Case(x, draw.choice([indices, Constant(indices)]), axis=axis)
    return Case(
        x,
        indices,
        draw.values(places, x.dtype.type, 3),
        axis=axis,
        reduction=draw.choice(["add", "mul", "max", "min"]),
    )


@generates("GatherND")
def gather_nd(draw, _):
    shape = draw.shape(2)
    batch = draw.flag()
    places = shape[:batch] + draw.shape(1, 2)
    sizes = shape[batch : draw.randint(batch + 1, len(shape))]
    return Case(
        draw.values(shape),
        np.stack([draw.integers(places, -size, size - 1) for size in sizes], -1),
        batch_dims=batch,
    )


@generates("Range")
def range_(draw, _):
    dtype = draw.any_type()
    return Case(
        *(
            np.array(value, dtype)
            for value in (draw.randint(-9, 9), draw.randint(-9, 9), draw.choice([-3, -1, 1, 2]))
        )
    )
