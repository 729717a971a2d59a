#pragma once

#include "ops/dense/convolution.hpp"

namespace clarinet::ops {

/// A variant for 3x3 layers of stride 1 that needs a fraction of the products, which `products` computes in
/// f32. `cost_per_element` is what a transformed element costs to write and read, on one compute unit and in
/// that variant's units.
Variant<Convolution> winograd_variant(int side, const Variant<Convolution>& products,
                                      double cost_per_element);

}  // namespace clarinet::ops
