#include "ops/selection/selection.hpp"

namespace clarinet::ops {
namespace {

Job merging_job(const DeviceTensor& keys, const DeviceTensor& best) {
  // Among few runs, neighbouring work-items had better search for neighbouring keys.
  const bool has_many = !below(keys.shape()[1], 17);
  return {.inputs = {{"KEYS", keys}},
          .epilogue = {best.picked({0, Layout::unit_axis, 1})},
          .domain = keys.shape(),
          .partition_work = keys.shape()[1],
          .partition_work_adjacent = has_many,
          .partition_size = has_many ? 32 : 8};
}

}  // namespace

Selector::Selector(Setup& setup, bool together)
    : group_size_{together ? group_size_for(setup.device(), setup.device().can.fill_groups ? 1024 : 128) : 1},
      batch_{setup.device().local_bytes >= std::size_t{32} << 10 ? 2048 : 512},
      best_keys_{program(kernels::best_keys).add_to(setup)} {
  if (!together) return;
  const Job example = merging_job({.dtype = DType::I64, .layout = Layout::unknown(3)},
                                  {.dtype = DType::I64, .layout = Layout::unknown(2)});
  merge_keys_.emplace(job_program(kernels::merge_keys, setup).define("COOPERATE", 1), example,
                      Walk::in_logical_order(3), setup);
}

Program Selector::program(const ocl::KernelSource& source) const {
  return Program{source, group_size_}.define("BATCH", batch_);
}

DeviceTensor Selector::best_of(const DeviceTensor& keys, const Dim& wanted, Recorder& recorder) const {
  DeviceTensor best = recorder.scratch(DType::I64, {keys.shape()[0], wanted});
  Launch launch{best_keys_, keys.shape()[0].value()};
  recorder.launch(launch.read_flat(keys).write_flat(best).pass(KeyLists{keys.shape()[1], wanted}));
  return best;
}

DeviceTensor Selector::merged(const DeviceTensor& keys, const Dim& wanted, Recorder& recorder) const {
  const Shape shape = to_shape(keys.shape());
  // Each key searches each run.
  constexpr std::int64_t most_searches = 2 << 20;
  if (!merge_keys_ || element_count(shape) * shape[1] > most_searches || shape[1] * shape[2] < wanted.value())
    return best_of(keys.viewed(Layout::row_major({shape[0], shape[1] * shape[2]})), wanted, recorder);
  DeviceTensor best = recorder.scratch(DType::I64, {shape[0], wanted});
  merge_keys_->record(merging_job(keys, best), recorder);
  return best;
}

std::vector<KernelFamily> selection_kernels(Kernel (*prepare)(const NodeView&, Setup&, const Selector&)) {
  const auto with = [prepare](bool together) {
    return [prepare, together](const NodeView& node, Setup& setup) {
      return prepare(node, setup, Selector{setup, together});
    };
  };
  return {{.name = "cooperative", .tuned_for = Processor::Gpu, .prepare = with(true)},
          {.name = "serial", .prepare = with(false)}};
}

}  // namespace clarinet::ops
