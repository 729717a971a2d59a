#include <algorithm>
#include <cmath>
#include <numeric>

#include "ops/selection/selection.hpp"

namespace clarinet::ops {
namespace {

using schema::TopKDef;

enum Stage : std::uint8_t { WriteKeys, ReadKeys, CountRanks };

int axis_of(const NodeView& node) {
  return checked_axis(node.attributes<TopKDef>().axis, node.input(0).shape.size());
}

std::vector<TensorType> infer(const NodeView& node) {
  Dims shape = node.input(0).shape;
  const Dims k = node.input(1).sizes();
  node.expect(1, k.size() == 1 && !below(k[0], 0), "one count");
  node.expect(0, !below(shape[axis_of(node)] - k[0], 0), "at least k = {} on axis {}", to_string(k[0]),
              axis_of(node));
  shape[axis_of(node)] = k[0];
  return {{node.input(0).dtype, shape}, {DType::I64, shape}};
}

void reference(const NodeView& node, std::span<Tensor> outputs) {
  const Tensor& input = data_of(node, 0);
  const auto rank_of = [&](std::int64_t i) {
    return is_float(input.dtype())
               ? std::tuple{std::isnan(input.real(i)), std::fmax(input.real(i), -INFINITY), std::int64_t{0}}
               : std::tuple{false, 0.0, input.integer(i)};
  };
  std::vector<Shape> result_rows;
  for_each_row(outputs[0].shape(), axis_of(node), [&](const Shape& row) { result_rows.push_back(row); });
  auto results = result_rows.begin();
  for_each_row(input.shape(), axis_of(node), [&](const Shape& row) {
    Shape order(row.size());
    std::ranges::iota(order, 0);
    std::ranges::stable_sort(order, [&](std::int64_t a, std::int64_t b) {
      return node.attributes<TopKDef>().largest ? rank_of(row[a]) > rank_of(row[b])
                                                : rank_of(row[a]) < rank_of(row[b]);
    });
    for (std::size_t i = 0; i < results->size(); ++i) {
      copy_element(input, row[order[i]], outputs[0], (*results)[i]);
      outputs[1].set_integer((*results)[i], order[i]);
    }
    ++results;
  });
}

/// `keys` is the scratch that the stage writes or reads.
Job job_for(const NodeView& node, Stage stage, const DeviceTensor& keys = {}) {
  const std::vector<int> order = Arrangement::with_inner(axis_of(node), node.input(0).shape.size()).order;
  const DeviceTensor source = node.input(0).device.picked(order);
  Job job{.inputs = {{"SRC", source}}, .epilogue = {node.output().device.picked(order)}};
  job.domain = stage == ReadKeys ? job.epilogue.shape() : source.shape();
  const DeviceTensor shaped_keys{keys.memory, DType::I64, Layout::row_major(job.domain)};
  job.other_outputs = {{"PLACES", stage == WriteKeys ? shaped_keys : node.output(1).device.picked(order)}};
  if (stage == ReadKeys) job.inputs.emplace_back("KEYS", shaped_keys);
  return job;
}

JobKernel kernel_for(const NodeView& node, Stage stage, Setup& setup) {
  return {job_program(kernels::top_k, setup)
              .define("STAGE", stage)
              .define("LARGEST", node.attributes<TopKDef>().largest),
          job_for(node, stage), Walk::in_logical_order(node.input(0).shape.size()), setup};
}

Kernel prepare_selecting(const NodeView& node, Setup& setup, const Selector& selector) {
  return [write = kernel_for(node, WriteKeys, setup), read = kernel_for(node, ReadKeys, setup), selector](
             const NodeView& planned, PlanRecorder& recorder) {
    if (product(planned.output().shape) == 0) return;
    const Dim length = planned.input(0).shape[axis_of(planned)];
    const DeviceTensor keys =
        recorder.scratch(DType::I64, {floor_div(product(planned.input(0).shape), length), length});
    write.record(job_for(planned, WriteKeys, keys), recorder);
    read.record(job_for(planned, ReadKeys,
                        selector.best_of(keys, planned.output().shape[axis_of(planned)], recorder)),
                recorder);
  };
}

Kernel prepare_counting(const NodeView& node, Setup& setup) {
  return [kernel = kernel_for(node, CountRanks, setup)](const NodeView& planned, PlanRecorder& recorder) {
    kernel.record(job_for(planned, CountRanks), recorder);
  };
}

std::vector<KernelFamily> candidates() {
  std::vector<KernelFamily> ranked = selection_kernels(prepare_selecting);
  for (KernelFamily& candidate : ranked) {
    // A key has no room for an i64, and short rows are quicker to count.
    candidate.fits = [](const NodeView& node, const ocl::DeviceInfo& /*device*/) {
      return node.input(0).dtype != DType::I64 && !below(node.input(0).shape[axis_of(node)], 256);
    };
  }
  ranked.push_back({.name = "counting", .prepare = prepare_counting});
  return ranked;
}

}  // namespace

DEFINE_OPERATOR(TopK) {
  return {.inputs = {.fewest = 2, .most = 2, .host = {0b10}},
          .semantics = {infer, reference},
          .kernels = candidates()};
}

}  // namespace clarinet::ops
