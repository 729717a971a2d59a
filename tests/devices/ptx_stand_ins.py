"""Rewrites an OpenCL C file with Intel's subgroup functions in place of its inline PTX, for POSE_FILTER.

It covers the mma.sync kernel and its helpers. Hints and fences become nothing.
"""

import re
import sys
from pathlib import Path

#: The first text that a statement holds chooses its stand-in, which uses the names of the code around it.
STAND_INS = {
    'instruction " %0,%0': "x = *instruction == 'e' ? exp2(x) : *instruction == 'r' ? 1 / x : tanh(x)",
    'instruction "': "a[i] = min_or_max((instruction)[1] == 'a', a[i], b[i])",
    "cvt.rn.bf16x2": "pair = to_bfloat(is_weight ? whole : low) | to_bfloat(is_weight ? low : whole) << 16",
    "@p ld.global": "if (exists) x = WORD(from, 16, 0), y = WORD(from, 16, 1), "
    "z = WORD(from, 16, 2), w = WORD(from, 16, 3)",
    "@p st.global": "if (exists) *(global uint2*)ADDRESS(DST, at) = levels.words",
    "mma.sync": "MMA(acc, vload4(0, a), vload2(0, b), (shape_and_types)[1] == '8')",
    "cvt.f32.f16": "low = as_half2(pair).x, high = as_half2(pair).y",
    "cvt.rn.f16x2": "pair = as_uint(convert_half2((float2)(low, high)))",
    "shfl.sync.bfly": "value = intel_sub_group_shuffle_xor(value, apart)",
    "shfl.sync.idx": "value = intel_sub_group_shuffle(value, 0)",
    "prmt": "lanes[i] = as_float(0x4b000000 | (given.words[i / 4] ^ 0x80808080) >> 8 * (i % 4) & 255)",
    "cvt.pack": "result.words[i / 4] = as_uint(convert_char4_sat(vload4(i / 4, lanes)))",
}
STATEMENT = re.compile(
    r'\basm( volatile)?\((?:"(?:[^"\\]|\\.)*"|[^()"]|\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\))*\)'
)


def stand_in(statement):
    text = statement[0]
    code = next((code for part, code in STAND_INS.items() if part in text), "(void)0")
    return code + " \\\n" * text.count("\\\n")


file = Path(sys.argv[1])
source = STATEMENT.sub(stand_in, file.read_text())
# Unrolled, a kernel would take minutes to build.
source = source.replace('_Pragma("unroll")', '_Pragma("unroll 1")')
source = source.replace("kernel void name(PARAMS)", "KERNEL name(PARAMS)")
if int(re.search(r"#define GROUP (\d+)", source)[1]) >= 32:
    source = source.replace(
        "define KERNEL kernel", "define KERNEL kernel __attribute__((intel_reqd_sub_group_size(32)))"
    )
file.write_text(source.replace("#line", Path(__file__).with_suffix(".clh").read_text() + "#line", 1))
