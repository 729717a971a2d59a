#include "ops/selection/selection.hpp"

namespace clarinet::ops {

Selector::Selector(Setup& setup, bool together)
    // Other drivers may allow a kernel of this many registers fewer items than the device's limit.
    : group_size_{together ? group_size_for(setup.device(), setup.device().nvidia_sm > 0 ? 1024 : 128) : 1},
      batch_{setup.device().local_bytes >= std::size_t{32} << 10 ? 2048 : 512},
      best_keys_{program(kernels::best_keys).add_to(setup)} {}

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
