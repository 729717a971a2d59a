#include "ops/selection/selection.hpp"

namespace clarinet::ops {
namespace {

/// A merge by searching costs the square of this.
constexpr int most_merged_runs = 16;

}  // namespace

Selector::Selector(Setup& setup, bool together)
    // Other drivers may allow a kernel of this many registers fewer items than the device's limit.
    : group_size_{together ? group_size_for(setup.device(), setup.device().nvidia_sm > 0 ? 1024 : 128) : 1},
      batch_{setup.device().local_bytes >= std::size_t{32} << 10 ? 2048 : 512},
      best_keys_{program(kernels::best_keys).add_to(setup)} {
  if (together) merge_keys_ = job_program(kernels::merge_keys, setup).define("MOST_RUNS", most_merged_runs).add_to(setup);
}

Program Selector::program(const ocl::KernelSource& source) const {
  return Program{source, group_size_}.define("BATCH", batch_);
}

DeviceTensor Selector::best_of(const DeviceTensor& keys, const Dim& wanted, Recorder& recorder) const {
  DeviceTensor best = recorder.scratch(DType::I64, {keys.shape()[0], wanted});
  Launch launch{best_keys_, keys.shape()[0].value()};
  launch.read_flat(keys).write_flat(best).integers({keys.shape()[1], wanted});
  recorder.launch(std::move(launch));
  return best;
}

DeviceTensor Selector::merged(const DeviceTensor& keys, const Dim& wanted, Recorder& recorder) const {
  const Shape shape = to_shape(keys.shape());
  if (!merge_keys_ || shape[1] > most_merged_runs || shape[1] * shape[2] < wanted.value())
    return best_of(keys.viewed(Layout::row_major({shape[0], shape[1] * shape[2]})), wanted, recorder);
  DeviceTensor best = recorder.scratch(DType::I64, {shape[0], wanted});
  Launch launch{*merge_keys_, pieces(element_count(shape), merge_keys_->group_size)};
  launch.read_flat(keys).write_flat(best).integers({shape[0], shape[1], shape[2], wanted});
  recorder.launch(std::move(launch));
  return best;
}

std::vector<Candidate> selecting_candidates(Kernel (*prepare)(const NodeView&, Setup&, const Selector&)) {
  const auto with = [prepare](bool together) {
    return [prepare, together](const NodeView& node, Setup& setup) {
      return prepare(node, setup, Selector{setup, together});
    };
  };
  return {{.name = "teams", .tier = Tier::Gpu, .prepare = with(true)},
          {.name = "serial", .prepare = with(false)}};
}

}  // namespace clarinet::ops
