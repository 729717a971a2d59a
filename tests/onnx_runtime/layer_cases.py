"""Random nodes that are layers of a network."""

import math

import numpy as np
from draws import Case, Constant, generates

f32 = np.float32
SCALES = [0.1, 0.2, 0.25, 1 / 3, 0.4, 0.5, 0.6, 2 / 3, 0.7, 0.8, 1, 1.1, 1.2, 1.5, 1.6, 2, 2.5, 3]


def window(draw, axes, dilates=True, pads_itself=True):
    """The taps, a map that they fit, and the attributes."""
    taps = draw.numbers(axes, 1, 3)
    dilations = draw.numbers(axes, 1, 2 if dilates else 1)
    attributes = {"strides": draw.numbers(axes, 1, 3), "dilations": dilations if dilates else None}
    if pads_itself and max(dilations) == 1 and draw.flag():
        attributes["auto_pad"] = draw.choice(["SAME_UPPER", "SAME_LOWER", "VALID"])
        # Past that, ONNX Runtime crops where the specification pads nothing.
        attributes["strides"] = [
            min(stride, tap) for stride, tap in zip(attributes["strides"], taps, strict=True)
        ]
    else:
        attributes["pads"] = [draw.randint(0, tap - 1) for tap in taps * 2]
    return (
        taps,
        [(tap - 1) * dilation + draw.randint(1, 6) for tap, dilation in zip(taps, dilations, strict=True)],
        attributes,
    )


@generates("Conv", "ConvTranspose", "com.microsoft.FusedConv")
def conv(draw, operator):
    taps, sizes, attributes = window(draw, draw.choice([1, 2, 2, 3]))
    groups, channels, filters = draw.choice([1, 1, 2, 3]), draw.choice([1, 3, 8]), draw.choice([1, 2, 8])
    x, bias = (
        draw.floats(draw.randint(1, 2), groups * channels, *sizes),
        draw.maybe(draw.weights(groups * filters)),
    )
    if operator == "ConvTranspose":
        extra = [draw.randrange(stride) for stride in attributes["strides"]] if "pads" in attributes else None
        x = draw.floats(*x.shape[:2], *(size + 2 for size in sizes))
        return Case(
            x,
            draw.weights(groups * channels, filters, *taps),
            bias,
            group=groups,
            output_padding=extra,
            **attributes,
        )
    if operator != "Conv":
        name, parameters = draw.choice(
            [
                ("Relu", None),
                ("Tanh", None),
                ("LeakyRelu", [0.2]),
                ("Clip", [-1.0, 1.0]),
                ("HardSigmoid", [0.3, 0.4]),
            ]
        )
        attributes |= {"activation": name, "activation_params": parameters}
    return Case(x, draw.weights(groups * filters, channels, *taps), bias, group=groups, **attributes)


@generates("DeformConv")
def deform_conv(draw, _):
    taps, sizes, attributes = window(draw, 2, pads_itself=False)
    batch, groups, offset_groups = draw.numbers(3, 1, 2)
    places = positions(taps, sizes, attributes)
    count = offset_groups * math.prod(taps)
    return Case(
        draw.floats(batch, 4, *sizes),
        draw.weights(3 * groups, 4 // groups, *taps),
        draw.floats(batch, 2 * count, *places, scale=2),
        draw.maybe(draw.weights(3 * groups)),
        draw.maybe(draw.floats(batch, count, *places)),
        group=groups,
        offset_group=offset_groups,
        opset=19,
        **attributes,
    )


def positions(taps, sizes, attributes):
    pads, strides, dilations = (attributes[name] for name in ("pads", "strides", "dilations"))
    return [
        (size + pads[i] + pads[len(taps) + i] - (taps[i] - 1) * dilations[i] - 1) // strides[i] + 1
        for i, size in enumerate(sizes)
    ]


@generates("Col2Im")
def col2im(draw, _):
    taps, sizes, attributes = window(draw, draw.randint(2, 3), pads_itself=False)
    return Case(
        draw.floats(2, draw.randint(1, 3) * math.prod(taps), math.prod(positions(taps, sizes, attributes))),
        sizes,
        taps,
        **attributes,
    )


@generates("MaxPool", "AveragePool", "LpPool")
def pool(draw, operator):
    taps, sizes, attributes = window(draw, draw.randint(1, 3), dilates=draw.flag())
    own = {
        "MaxPool": {"outputs": draw.randint(1, 2), "storage_order": draw.flag()},
        "AveragePool": {"count_include_pad": draw.flag()},
        "LpPool": {"p": draw.randint(1, 3)},
    }[operator]
    rounds_up = draw.flag() if "pads" in attributes else None
    return Case(
        draw.floats(*draw.numbers(2, 1, 3), *sizes),
        kernel_shape=taps,
        ceil_mode=rounds_up,
        opset=19,
        **own,
        **attributes,
    )


@generates("GlobalMaxPool", "GlobalAveragePool", "GlobalLpPool")
def global_pool(draw, operator):
    return Case(draw.floats(*draw.shape(3, 5)), p=draw.randint(1, 3) if "Lp" in operator else None)


@generates("MaxUnpool")
def max_unpool(draw, _):
    shape = draw.shape(3, 5, 3)
    taps = draw.numbers(len(shape) - 2, 1, 3)
    extra = draw.flag()
    whole = shape[:2] + [size * tap + extra for size, tap in zip(shape[2:], taps, strict=True)]
    indices = np.reshape(draw.sample(range(math.prod(whole)), math.prod(shape)), shape)
    return Case(draw.floats(*shape), indices, whole if extra else None, kernel_shape=taps, strides=taps)


@generates("MaxRoiPool", "RoiAlign")
def regions(draw, operator):
    x, count, scale = (
        draw.floats(2, 3, *draw.numbers(2, 2, 12)),
        draw.randint(1, 5),
        draw.choice([1.0, 0.5, 0.3]),
    )
    starts = draw.floats(count, 2, scale=5) + 3
    boxes, images = (
        np.hstack([starts, starts + abs(draw.floats(count, 2, scale=8))]),
        draw.integers([count], 0, 1),
    )
    height, width = draw.numbers(2, 1, 4)
    if operator == "MaxRoiPool":
        return Case(
            x,
            np.hstack([images[:, None].astype(f32), boxes]),
            pooled_shape=[height, width],
            spatial_scale=scale,
        )
    return Case(
        x,
        boxes,
        images,
        output_height=height,
        output_width=width,
        spatial_scale=scale,
        sampling_ratio=draw.randint(0, 2),
        coordinate_transformation_mode=draw.choice(["half_pixel", "output_half_pixel"]),
    )


@generates(*["Resize"] * 12)
def resize(draw, _):
    mode = draw.choice(["nearest", "nearest", "linear", "cubic"])
    opset = draw.choice([10, 11, 13, 19, 19, 19]) if mode != "cubic" else 19
    shape = [*draw.numbers(2, 1, 2), *draw.numbers(2, 1, 14)]
    x = (
        draw.integers(shape, 0, 255, np.uint8)
        if mode != "cubic" and draw.random() < 0.15
        else draw.floats(*shape)
    )
    steps = int(mode != "nearest")
    scales = Constant(
        f32(
            [
                1,
                1,
                *(
                    draw.choice([scale for scale in SCALES if scale * size >= 1.001 or scale == 1])
                    for size in shape[2:]
                ),
            ]
        )
    )
    if opset == 10:
        return Case(x, scales, mode=mode, opset=10, steps=steps)
    known = ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"]
    coordinates = draw.choice(
        known
        + {11: ["tf_half_pixel_for_nn"] * (mode == "nearest"), 13: [], 19: ["half_pixel_symmetric"]}[opset]
    )
    attributes = {"mode": mode, "coordinate_transformation_mode": coordinates, "opset": opset, "steps": steps}
    if mode == "nearest":
        attributes["nearest_mode"] = draw.choice(["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"])
    if mode == "cubic":
        attributes |= {"cubic_coeff_a": draw.choice([-0.5, -0.75]), "exclude_outside": draw.flag()}
    if mode != "nearest" and opset == 19 and coordinates == "half_pixel":
        attributes["antialias"] = draw.flag()
    none = Constant(f32([])) if opset == 11 else None
    if draw.flag():
        return Case(x, none, scales, **attributes)
    return Case(x, none, none, [*shape[:2], *draw.numbers(2, 1, 20)], **attributes)


@generates("GridSample")
def grid_sample(draw, _):
    mode = draw.choice(["linear", "nearest", "cubic"])
    axes = 2 if mode == "cubic" else draw.randint(2, 3)
    return Case(
        draw.floats(2, 3, *draw.numbers(axes, 2, 6)),
        draw.floats(2, *draw.numbers(axes, 1, 4), axes, scale=0.8),
        mode=mode,
        padding_mode=draw.choice(["zeros", "border", "reflection"]),
        align_corners=draw.flag(),
        opset=20,
    )


@generates("AffineGrid")
def affine_grid(draw, _):
    axes = draw.randint(2, 3)
    return Case(
        draw.floats(2, axes, axes + 1), [2, 3, *draw.numbers(axes, 2, 6)], align_corners=draw.flag(), opset=20
    )


@generates("MatMul")
def mat_mul(draw, _):
    (rows, terms, columns), batch, dtype = draw.numbers(3, 1, 9), draw.shape(0, 2, 3), draw.any_type()
    a = draw.choice([[terms], [*draw.broadcast(batch), rows, terms]])
    b = draw.values(draw.choice([[terms], [*draw.broadcast(batch), terms, columns]]), dtype, 2**14)
    return Case(draw.values(a, dtype, 2**30 if dtype is np.int64 else 99), draw.choice([b, Constant(b)]))


@generates("Gemm", "com.microsoft.FusedGemm")
def gemm(draw, operator):
    (rows, terms, columns), (flips_a, flips_b), beta = (
        draw.numbers(3, 1, 9),
        draw.numbers(2, 0, 1),
        draw.choice([0.0, 1.0, 0.4]),
    )
    c = draw.floats(*draw.broadcast([rows, columns])) + f32(np.nan if beta == 0 else 0)
    fused = (
        {}
        if operator == "Gemm"
        else draw.choice([{"activation": "Relu"}, {"activation": "LeakyRelu", "activation_alpha": 0.3}])
    )
    return Case(
        draw.floats(*[rows, terms][:: 1 - 2 * flips_a]),
        draw.weights(*[terms, columns][:: 1 - 2 * flips_b]),
        c,
        transA=flips_a,
        transB=flips_b,
        alpha=draw.choice([1.0, -0.7]),
        beta=beta,
        **fused,
    )


@generates("com.microsoft.FusedMatMul")
def fused_mat_mul(draw, _):
    (rows, terms, columns), batch = draw.numbers(3, 1, 6), draw.shape(1, 2, 3)
    flags = dict(zip(["transA", "transB", "transBatchA", "transBatchB"], draw.numbers(4, 0, 1), strict=True))

    def operand(letter, matrix):
        first, last = matrix[:: 1 - 2 * flags["trans" + letter]]
        return draw.floats(
            *([first, *batch, last] if flags["transBatch" + letter] else [*batch, first, last])
        )

    return Case(
        operand("A", [rows, terms]), operand("B", [terms, columns]), alpha=draw.choice([1.0, 0.3]), **flags
    )


@generates(*(f"com.microsoft.{name}" for name in ("Gelu", "BiasGelu", "FastGelu", "QuickGelu")))
def gelus(draw, operator):
    shape = draw.shape()
    has_bias = "Bias" in operator or ("Fast" in operator and draw.flag())
    return Case(
        draw.floats(*shape, scale=2),
        *[draw.weights(shape[-1])] * has_bias,
        alpha=draw.maybe(1.3) if "Quick" in operator else None,
    )


@generates("com.microsoft.SkipLayerNormalization")
def skip_layer_norm(draw, _):
    shape = draw.numbers(3, 3, 9)
    return Case(
        draw.floats(*shape),
        draw.floats(*shape),
        draw.weights(shape[2]),
        *(draw.maybe(draw.weights(shape[2])) for _ in range(2)),
    )


@generates("LayerNormalization", "RMSNormalization")
def row_norm(draw, operator):
    shape = draw.numbers(draw.randint(1, 4), 3, 8)
    axis = draw.axis(len(shape))
    parameters = [draw.weights(*shape[axis:]) for _ in range(1 if "RMS" in operator else draw.randint(1, 2))]
    return Case(draw.floats(*shape) + 1, *parameters, axis=axis, epsilon=draw.maybe(0.1), opset=23)


@generates("BatchNormalization", "InstanceNormalization", "GroupNormalization")
def channel_norm(draw, operator):
    x = draw.floats(2, 6, *draw.numbers(draw.randint(1, 3), 3, 6))
    moments = [draw.weights(6), Constant(abs(draw.floats(6)) + 0.1)] if "Batch" in operator else []
    return Case(
        x,
        draw.weights(6),
        draw.weights(6),
        *moments,
        num_groups=draw.choice([1, 2, 6]) if "Group" in operator else None,
        opset=21,
    )


@generates("MeanVarianceNormalization")
def mean_variance_norm(draw, _):
    return Case(draw.floats(*draw.numbers(4, 4, 6)), axes=draw.maybe(sorted(draw.sample(range(4), 2))))


@generates("LpNormalization")
def lp_norm(draw, _):
    shape = draw.shape()
    return Case(draw.floats(*shape), axis=draw.axis(len(shape)), p=draw.randint(1, 2))


@generates("LRN")
def local_response_norm(draw, _):
    return Case(
        draw.floats(*draw.shape(4, 4), scale=3),
        size=draw.choice([1, 3, 5]),
        alpha=0.1,
        beta=draw.uniform(0.5, 1),
    )


@generates("Attention", "Attention")
def attention(draw, _):
    batch, heads, shared, queries, keys = draw.numbers(5, 1, 3)
    (depth, value_depth), past = (draw.choice([4, 8]) for _ in range(2)), draw.choice([0, 0, 2])
    q, k, v = (
        draw.floats(batch, heads * shared, queries, depth),
        draw.floats(batch, heads, keys, depth),
        draw.floats(batch, heads, keys, value_depth),
    )
    attributes = {
        "is_causal": draw.flag(),
        "scale": draw.maybe(0.7),
        "softcap": draw.choice([None, None, 2.0]),
    }
    if draw.flag():
        q, k, v = (x.transpose(0, 2, 1, 3).reshape(batch, x.shape[2], -1) for x in (q, k, v))
        attributes |= {"q_num_heads": heads * shared, "kv_num_heads": heads}
    pairs = [*draw.choice([[], [batch, 1], [batch, heads * shared]]), queries, past + keys]
    allowed = draw.integers(pairs, 0, 1, bool)
    allowed[..., 0] = True
    cache = [draw.floats(batch, heads, past, each) for each in (depth, value_depth) if past]
    return Case(
        q,
        k,
        v,
        draw.choice([None, allowed, draw.floats(*pairs)]),
        *cache,
        outputs=3 if past else 1,
        opset=23,
        **attributes,
    )


@generates("RotaryEmbedding")
def rotary_embedding(draw, _):
    (batch, heads, rows), rotated = draw.numbers(3, 1, 3), draw.choice([0, 4, 8])
    x = draw.floats(*draw.choice([[batch, heads, rows, 8], [batch, rows, heads * 8]]))
    places = draw.maybe(draw.integers([batch, rows], 0, 5))
    tables = [
        draw.weights(*([batch, rows] if places is None else [6]), (rotated or 8) // 2) for _ in range(2)
    ]
    return Case(
        x, *tables, places, interleaved=draw.flag(), rotary_embedding_dim=rotated, num_heads=heads, opset=23
    )


@generates("RNN", "GRU", "LSTM")
def recurrent(draw, operator):
    (steps, batch, width, hidden), gates = draw.numbers(4, 1, 4), {"RNN": 1, "GRU": 3, "LSTM": 4}[operator]
    direction = draw.choice(["forward", "reverse", "bidirectional"])
    count, states = 1 + (direction == "bidirectional"), 1 + (operator == "LSTM")
    inputs = [
        draw.floats(steps, batch, width),
        *(draw.weights(count, gates * hidden, each) for each in (width, hidden)),
    ]
    inputs += [
        draw.maybe(draw.weights(count, 2 * gates * hidden)),
        draw.maybe(draw.integers([batch], 1, steps, np.int32)),
    ]
    inputs += [draw.maybe(draw.floats(count, batch, hidden)) for _ in range(states)]
    own = {"RNN": {}, "GRU": {"linear_before_reset": draw.flag()}, "LSTM": {"input_forget": draw.flag()}}[
        operator
    ]
    if operator == "LSTM":
        inputs.append(draw.maybe(draw.weights(count, 3 * hidden)))
    if draw.random() < 0.3:
        own["activations"] = [
            draw.choice(["Relu", "Softsign", "Tanh", "Sigmoid"])
            for _ in range(count * min(gates, states + 1))
        ]
    return Case(
        *inputs, hidden_size=hidden, direction=direction, clip=draw.maybe(0.8), outputs=1 + states, **own
    )
