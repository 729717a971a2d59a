#include "runtime/plan/prepared.hpp"

#include <set>

#include "runtime/graph/inference.hpp"
#include "runtime/passes/passes.hpp"

namespace clarinet::runtime {
namespace {

using ops::DeviceTensor;
using ops::MemoryId;

class Preparer final : public ops::Setup, ops::Recorder {
 public:
  Preparer(Prepared& prepared, const ocl::DeviceInfo& device, std::optional<int> forced_variant)
      : prepared_{prepared}, device_{device}, forced_variant_{forced_variant} {}

  void set_up(const Node& node) {
    const Graph& graph = prepared_.graph;
    read_at_load_.clear();
    prepared_.nodes.push_back({&node});
    prepared_.nodes.back().kernel = node.candidate->prepare(graph.view(node), *this);
    std::vector<ValueId> read_in_runs = node.reads();
    const auto drop_one = [&](ValueId id) { read_in_runs.erase(std::ranges::find(read_in_runs, id)); };
    for (const ValueId id : read_at_load_) drop_one(id);
    for (int i = 0; i < std::ssize(node.inputs); ++i) {
      if (node.inputs[i] != no_value && node.def->host_inputs.has(i)) drop_one(node.inputs[i]);
    }
    for (const ValueId id : read_in_runs) {
      const ValueId root = prepared_.roots[id];
      if (graph.origin(root) == Origin::Constant)
        prepared_.resident_constants.try_emplace(root, current_node());
    }
  }

  const ocl::DeviceInfo& device() const override { return device_; }
  std::optional<int> forced_variant() const override { return forced_variant_; }
  Recorder& at_load() override { return *this; }

  int add_program(ocl::ProgramSpec spec) override {
    const auto [entry, is_new] =
        program_indices_.try_emplace(spec, static_cast<int>(prepared_.programs.size()));
    if (is_new) prepared_.programs.push_back({std::move(spec), current_node()});
    return entry->second;
  }

  DeviceTensor constant(const Tensor& contents) override {
    DeviceTensor tensor = scratch(contents.dtype(), ops::to_dims(contents.shape()));
    prepared_.blocks.back().contents = contents.in_format(Format::Bfyx);
    return tensor;
  }

  DeviceTensor scratch(DType dtype, const ops::Dims& shape) override {
    const auto index = static_cast<int>(prepared_.blocks.size());
    DeviceTensor tensor{{MemoryId::Kind::Model, index}, dtype, ops::Layout::row_major(shape)};
    prepared_.blocks.push_back({bytes_for(tensor), std::nullopt, current_node()});
    return tensor;
  }

  void launch(ops::Launch launch) override {
    for (const ops::Launch::Argument& argument : launch.arguments) {
      const auto* buffer = std::get_if<ops::Launch::Buffer>(&argument);
      if (buffer != nullptr && buffer->tensor.memory.kind == MemoryId::Kind::Value) {
        read_at_load_.insert(buffer->tensor.memory.index);
      }
    }
    if (launch.groups > 0) prepared_.at_load.push_back({std::move(launch), current_node()});
  }

 private:
  int current_node() const { return static_cast<int>(prepared_.nodes.size()) - 1; }

  Prepared& prepared_;
  const ocl::DeviceInfo& device_;
  std::optional<int> forced_variant_;
  std::map<ocl::ProgramSpec, int> program_indices_;
  std::set<ValueId> read_at_load_;
};

}  // namespace

std::size_t bytes_for(const DeviceTensor& tensor) {
  const std::int64_t extent = tensor.layout.extent();
  require(extent <= most_elements, "a tensor takes {} elements with its padding, expected at most {}", extent,
          most_elements);
  return static_cast<std::size_t>(extent) * size_of(tensor.dtype);
}

Prepared prepare(Graph graph, ocl::DeviceInfo device, const Settings& settings) {
  if (settings.options.portable) device.nvidia_sm = 0;
  if (settings.adjust_device) settings.adjust_device(device);
  simplify(graph, settings.optimise);
  assign_storage_types(graph, settings.options.precision);
  choose_kernels(graph, device, settings.forced_candidate);
  assign_layouts(graph);
  if (settings.optimise) {
    concatenate_in_place(graph);
    mark_live_rows(graph);
  }

  Prepared prepared{.graph = std::move(graph), .guard_bytes = settings.guard_bytes};
  for (ValueId id = 0; id < std::ssize(prepared.graph.values()); ++id)
    prepared.roots.push_back(root_of(prepared.graph, id));
  Preparer preparer{prepared, device, settings.forced_variant};
  for (const Node& node : prepared.graph.nodes()) {
    if (node.candidate != nullptr) with_node_context(node, [&] { preparer.set_up(node); });
  }
  return prepared;
}

}  // namespace clarinet::runtime
