#pragma once

#include "ops/core/program.hpp"

namespace clarinet::ops {

/// acc[m x n] += a[m x k] * b[n x k]' on a warp or a warpgroup. Whatever the types, a row of an operand is
/// as many bytes, and lies alike among the lanes.
struct MatrixInstruction {
  static constexpr int k_bytes = 32;
  /// The most that a lane loads or stores at once. The input's rows start at multiples of it.
  static constexpr int vector_bytes = 16;

  Numerics numerics;

  /// Floats take a product in tf32, and one of their corrections in bfloat16.
  bool is_split() const { return numerics.input == DType::F32; }
  /// The time that a byte of K takes, beside one of halves.
  double work() const { return is_split() ? 2 : 1; }
  int elements_in(int bytes) const { return bytes / numerics.input_bytes(); }
  int lanes() const { return elements_in(vector_bytes); }

  /// For matrix_types.clh.
  Program& define(Program& program) const {
    const bool is_integer = numerics == Numerics::int8();
    const char* operand = is_integer                    ? "s8"
                          : numerics == Numerics::fp8() ? "e4m3"
                          : is_split()                  ? "bf16"
                                                        : "f16";
    const char* accumulator = is_integer ? "s32" : "f32";
    return program.type("OPERAND", numerics.input)
        .define("OPERAND_BYTES", numerics.input_bytes())
        .define("IS_INTEGER", is_integer)
        .define("MMA_K", numerics.input_bytes() == 1 ? R"("k32")" : R"("k16")")
        .define("MMA_TYPES", fmt::format(R"("{0}.{1}.{1}")", accumulator, operand))
        .define("MMA_ACC_TYPE", fmt::format(R"("{}")", accumulator));
  }
};

/// The most that a thread may have on NVIDIA's GPUs, if this many warps are to share a compute unit.
inline int registers_for(int warps) {
  // There are four register files of 512 for each lane, and warps are dealt out among them.
  return std::min(248, 512 / static_cast<int>(ceil_div(warps, 4)) / 8 * 8);
}

}  // namespace clarinet::ops
