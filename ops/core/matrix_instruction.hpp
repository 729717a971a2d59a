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

  /// Nothing unless the tensor cores have these types.
  static std::optional<MatrixInstruction> of(const Numerics& wanted) {
    return wanted == Numerics::half() ? std::optional{MatrixInstruction{wanted}} : std::nullopt;
  }
  int elements_in(int bytes) const { return bytes / numerics.input_bytes(); }
  int lanes() const { return elements_in(vector_bytes); }

  /// For ptx.clh.
  Program& define(Program& program) const {
    return program.type("OPERAND", numerics.input)
        .define("OPERAND_BYTES", numerics.input_bytes())
        .define("MMA_K", fmt::format(R"("k{}")", elements_in(k_bytes)))
        .define("MMA_TYPES", fmt::format(R"("{}.{}.{}")", to_string(numerics.accumulator),
                                         to_string(numerics.input), to_string(numerics.weights)))
        .define("MMA_ACC_TYPE", fmt::format(R"("{}")", to_string(numerics.accumulator)));
  }
};

}  // namespace clarinet::ops
