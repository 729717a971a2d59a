#pragma once

#include "tests/harness/harness.hpp"

// Pieces of models that several tests build.
namespace clarinet::tests {

/// For prepared(), which needs no device.
inline const ocl::DeviceInfo hopper{.can = {.simt = true, .mma_sync = true, .wgmma = true, .chains = true},
                                    .compute_units = 132,
                                    .max_group_size = 1024,
                                    .local_bytes = 49152};

/// A convolution with seeded filters and a bias, padded so that stride 1 keeps the size.
Value conv(Builder& builder, const Value& x, std::int64_t filters, int size = 1, int stride = 1,
           const std::string& name = {});
Value batch_norm(Builder& builder, const Value& x);

/// A small network with a residual block, parallel branches, a concatenation, squeeze-and-excite and a
/// classifier behind shape arithmetic. Its input "x" is [batch, 3, height, width].
Model branching_network();

}  // namespace clarinet::tests
