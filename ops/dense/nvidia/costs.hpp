#pragma once

// The cost models' constants, in nanoseconds and bytes, fitted on an H100. `fit_costs` rewrites the numbers.
namespace clarinet::ops::tensor_cores {

struct HopperCosts {
  double launch = 4520;
  double tile_start = 511;
  double copy_latency = 540;
  double per_tap = 20.7;
  double per_filter = 7.77;
  double per_accumulator = 0.0154;
  double per_result_byte = 0.0108;
  double shared_epilogue = 1.5;
  double narrow_cost = 50.1;
  double narrow_slope = 0.385;
  double products_per_ns = 3680;
  double unit_bytes_per_ns = 721;
  double cache_bytes_per_ns = 12400;
  double memory_bytes_per_ns = 3910;
  double split_k_latency = 1040;
  double split_k_bytes_per_ns = 108;
};

struct MmaCosts {
  double launch = 2750;
  double tile_start = 1510;
  double load_latency = 298;
  double depthwise_latency = 825;
  double expansion_latency = 873;
  double per_warp = 24.8;
  double per_pixel = 0.95;
  double per_depthwise_pixel = 52.7;
  double per_expanded_pixel = 65.8;
  double stride_share = 0.42;
  double per_product = 2.57;
  double product_latency = 26.3;
  double result_latency = 62.2;
  double reuse_among_taps = 2.13;
  double unit_bytes_per_ns = 86.1;
  double memory_bytes_per_ns = 2620;
};

struct Costs {
  HopperCosts hopper;
  MmaCosts mma;
};

}  // namespace clarinet::ops::tensor_cores
