// CumSum, Iota and Search. Together they list the places that are not zero.
#include <algorithm>
#include <cmath>

#include "ops/core/job.hpp"
#include "ops/scan/scan_args.clh"

namespace clarinet::ops {
namespace {

using schema::CumSumDef;

int summed_axis(const NodeView& node) {
  return checked_axis(node.input(1).sizes()[0].value(), node.input(0).shape.size());
}

std::vector<TensorType> infer_cum_sum(const NodeView& node) {
  node.expect(0, node.input(0).dtype != DType::Bool && node.input(0).rank() > 0,
              "numbers with at least one axis");
  node.expect(1, node.input(1).sizes().size() == 1, "one axis");
  if (node.input(1).sizes()[0].fixed()) summed_axis(node);
  return {node.input(0)};
}

void cum_sum_reference(const NodeView& node, std::span<Tensor> outputs) {
  const auto& op = node.attributes<CumSumDef>();
  const Tensor& input = data_of(node, 0);
  for_each_row(input.shape(), summed_axis(node), [&](Shape row) {
    if (op.reverse) std::ranges::reverse(row);
    double real = 0;
    std::int64_t integer = 0;
    for (const std::int64_t position : row) {
      if (is_float(input.dtype())) {
        real += input.real(position);
        outputs[0].set_real(position, op.exclusive ? real - input.real(position) : real);
      } else {
        integer += input.integer(position);
        outputs[0].set_integer(position, op.exclusive ? integer - input.integer(position) : integer);
      }
    }
  });
}

Kernel prepare_cum_sum(const NodeView& node, Setup& setup) {
  const std::size_t rank = node.input(0).shape.size();
  // The axis may be known only in a run, so the programs assume nothing of the layouts.
  const DeviceTensor input = node.input(0).device.viewed(Layout::unknown(rank));
  const DeviceTensor totals{.dtype = is_float(input.dtype) ? DType::F32 : DType::I64, .layout = input.layout};
  const auto kernel = [&](bool is_first, const Job& example) {
    return JobKernel{job_program(kernels::cum_sum, setup)
                         .define("TOTALS", is_first)
                         .define("EXCLUSIVE", node.attributes<CumSumDef>().exclusive),
                     example, Walk::in_logical_order(rank), setup};
  };
  return [first = kernel(true, {.inputs = {{"SRC", input}}, .epilogue = {totals}}),
          second = kernel(false, {.inputs = {{"SRC", input}, {"SUMS", totals}},
                                  .epilogue = {node.output().device.viewed(input.layout)}}),
          dtype = totals.dtype, rank](const NodeView& planned, PlanRecorder& recorder) {
    const int axis = summed_axis(planned);
    const std::int64_t size = planned.input(0).shape[axis].value();
    const auto along_last = [&](const DeviceTensor& tensor) {
      const bool reverse = planned.attributes<CumSumDef>().reverse;
      return tensor.viewed(tensor.layout.sliced(axis, reverse ? size - 1 : 0, size, reverse ? -1 : 1))
          .picked(Arrangement::with_inner(axis, rank).order);
    };
    const DeviceTensor source = along_last(planned.input(0).device);
    const std::int64_t length = std::max<std::int64_t>(std::llround(std::sqrt(size)), 64);
    Dims pieces = source.shape();
    pieces.back() = ceil_div(size, length);
    const DeviceTensor sums = recorder.scratch(dtype, pieces);
    if (size > length)
      first.record({.inputs = {{"SRC", source}}, .epilogue = {sums}, .parameters = Int{length}}, recorder);
    second.record({.inputs = {{"SRC", source}, {"SUMS", sums}},
                   .epilogue = {along_last(planned.output().device)},
                   .parameters = Int{length},
                   .domain = pieces},
                  recorder);
  };
}

std::vector<TensorType> infer_iota(const NodeView& node) {
  const Dims count = node.input(0).sizes();
  node.expect(0, count.size() == 1, "one count");
  return {{DType::I64, {below(count[0], 0) ? 0 : count[0]}}};
}

void iota_reference(const NodeView& /*node*/, std::span<Tensor> outputs) {
  for (std::int64_t i = 0; i < outputs[0].size(); ++i) outputs[0].set_integer(i, i);
}

Kernel prepare_iota(const NodeView& node, Setup& setup) {
  return single_job(node, setup, job_program(kernels::iota, setup), {{0}},
                    [](const NodeView& planned) { return Job{.epilogue = Epilogue::of(planned)}; });
}

std::vector<TensorType> infer_search(const NodeView& node) {
  node.expect(0, !is_float(node.input(0).dtype) && node.input(0).rank() == 1, "a vector of integers");
  node.expect(1, !is_float(node.input(1).dtype), "integers");
  return {{DType::I64, node.input(1).shape}};
}

void search_reference(const NodeView& node, std::span<Tensor> outputs) {
  const Tensor rising = data_of(node, 0).cast(DType::I64);
  const std::span<const std::int64_t> values = rising.values<std::int64_t>();
  for (std::int64_t i = 0; i < outputs[0].size(); ++i) {
    outputs[0].set_integer(i, std::ranges::lower_bound(values, data_of(node, 1).integer(i)) - values.begin());
  }
}

Job search_job(const NodeView& node) {
  const DeviceTensor& rising = node.input(0).device;
  return {.inputs = {{"VALUES", node.input(1).device}},
          .flat_inputs = {rising},
          .epilogue = Epilogue::of(node),
          .parameters = SortedList{rising.shape()[0], rising.layout.pitches[0]}};
}

Kernel prepare_search(const NodeView& node, Setup& setup) {
  return single_job(node, setup, job_program(kernels::search, setup).type("RISING", node.input(0).dtype),
                    Walk::in_logical_order(node.output().shape.size()), search_job);
}

}  // namespace

DEFINE_OPERATOR(CumSum) {
  return {.inputs = {.fewest = 2, .most = 2, .host = {0b10}},
          .semantics = {infer_cum_sum, cum_sum_reference},
          .kernels = {{.name = "cum_sum", .prepare = prepare_cum_sum}}};
}

DEFINE_OPERATOR(Iota) {
  return {.inputs = {.host = {0b1}},
          .semantics = {infer_iota, iota_reference},
          .kernels = {{.name = "iota", .prepare = prepare_iota}}};
}

DEFINE_OPERATOR(Search) {
  return {.inputs = {.fewest = 2, .most = 2},
          .semantics = {infer_search, search_reference},
          .kernels = {{.name = "search", .prepare = prepare_search}}};
}

}  // namespace clarinet::ops
