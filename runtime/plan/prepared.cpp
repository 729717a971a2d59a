#include "runtime/plan/prepared.hpp"

#include <set>

#include "ops/core/program.hpp"
#include "ops/core/variant.hpp"
#include "runtime/graph/inference.hpp"
#include "runtime/passes/passes.hpp"
#include "runtime/passes/rules.hpp"
#include "runtime/plan/chains.hpp"

namespace clarinet::runtime {
namespace {

using ops::DeviceTensor;
using ops::MemoryId;

class Preparer final : public ops::Setup, ops::Recorder {
 public:
  Preparer(Prepared& prepared, const ocl::DeviceInfo& device, const Settings& settings)
      : prepared_{prepared}, device_{device}, settings_{settings}, unmet_{settings.forced_variants} {}

  void check_forced() const {
    for (const auto& [node, variant] : unmet_)
      fail(ErrorKind::Model, "the variant '{}' is forced on '{}', expected a node that has variants", variant,
           node);
  }

  void set_up(const Node& node, bool is_chained) {
    is_chained_ = is_chained;
    const Graph& graph = prepared_.graph;
    read_at_load_.clear();
    prepared_.nodes.push_back({&node});
    variant_.clear();
    limited_ = device_;
    if (const auto limit = settings_.group_limits.find(node.op.type); limit != settings_.group_limits.end())
      limited_.max_group_size = std::min(limited_.max_group_size, limit->second);
    try {
      prepared_.nodes.back().kernel = node.family->prepare(graph.view(node), *this);
    } catch (const ops::NoVariant&) {
      throw BarredFamily{node.family->name};
    }
    std::vector<ValueId> read_in_runs = node.reads();
    const auto drop_one = [&](ValueId id) { read_in_runs.erase(std::ranges::find(read_in_runs, id)); };
    for (const ValueId id : read_at_load_) drop_one(id);
    for (int i = 0; i < std::ssize(node.inputs); ++i) {
      if (node.inputs[i] != no_value && node.def->inputs.host.has(i)) drop_one(node.inputs[i]);
    }
    for (const ValueId id : read_in_runs) {
      const ValueId root = prepared_.roots[id];
      if (graph.origin(root) == Origin::Constant)
        prepared_.resident_constants.try_emplace(root, current_node());
    }
  }

  const ocl::DeviceInfo& device() const override { return limited_; }
  std::string forced_variant() const override {
    const auto found = settings_.forced_variants.find(prepared_.nodes.back().node->name);
    return found == settings_.forced_variants.end() ? "" : found->second;
  }
  void offer(const std::function<ops::Offer()>& make) override {
    unmet_.erase(prepared_.nodes.back().node->name);
    if (settings_.keeps_offers) prepared_.nodes.back().offers.push_back(make());
  }
  bool admits(const std::string& variant, bool is_untried) override {
    const Node& node = *prepared_.nodes.back().node;
    return settings_.admits(node.family->name + "/" + variant, node.numerics,
                            is_untried || !device_.is_known);
  }
  void take(const std::string& variant) override {
    variant_ = variant;
    std::vector<std::string>& taken = prepared_.nodes.back().variants;
    if (!std::ranges::contains(taken, variant)) taken.push_back(variant);
  }
  bool is_chained() const override { return is_chained_; }
  bool has_task(const std::string& variant) const override { return task_kinds_.contains(kind_of(variant)); }
  Recorder& at_load() override { return *this; }

  int add_program(ocl::ProgramSpec spec) override {
    ++prepared_.nodes.back().kernels;
    prepared_.nodes.back().possible_tasks += spec.source->can_be_task ? 1 : 0;
    const auto [entry, is_new] =
        program_indices_.try_emplace(spec, static_cast<int>(prepared_.programs.size()));
    if (is_new) prepared_.programs.push_back({std::move(spec), current_node(), variant_});
    return entry->second;
  }

  std::pair<int, int> add_task(ocl::ProgramSpec spec) override {
    // The assembler's time grows faster than a program does, and several programs build at once.
    constexpr std::size_t most_tasks = 32;
    const auto has_room = [&](const std::vector<ocl::ProgramSpec>& tasks) {
      return tasks.size() < most_tasks || std::ranges::contains(tasks, spec);
    };
    if (!chain_ || !has_room(prepared_.programs[*chain_].tasks)) {
      chain_ = static_cast<int>(prepared_.programs.size());
      prepared_.programs.push_back({{&kernels::chain}, current_node()});
      prepared_.has_chains = true;
      task_kinds_.clear();
    }
    task_kinds_.insert(kind_of(variant_));
    std::vector<ocl::ProgramSpec>& tasks = prepared_.programs[*chain_].tasks;
    const auto number = std::ranges::find(tasks, spec) - tasks.begin();
    if (number == std::ssize(tasks)) tasks.push_back(std::move(spec));
    return {*chain_, static_cast<int>(number)};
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

  /// What mostly tells the tasks of the node in hand from others.
  std::string kind_of(const std::string& variant) const {
    const Node& node = *prepared_.nodes.back().node;
    std::string kind = fmt::format("{} {} {} {}", variant, EnumNameOp(node.op.type), node.inputs.size(),
                                   to_string(prepared_.graph.value(node.outputs[0]).device.dtype));
    for (const ops::Step& step : node.epilogue) kind += EnumNameFunction(step.function);
    return kind;
  }

  Prepared& prepared_;
  const ocl::DeviceInfo& device_;
  /// The same for the node in hand.
  ocl::DeviceInfo limited_;
  const Settings& settings_;
  std::string variant_;
  bool is_chained_ = false;
  /// The program that takes further tasks.
  std::optional<int> chain_;
  std::set<std::string> task_kinds_;
  std::map<std::string, std::string> unmet_;
  std::map<ocl::ProgramSpec, int> program_indices_;
  std::set<ValueId> read_at_load_;
};

void find_exports(Prepared& prepared, bool is_body, bool keeps_all) {
  const Graph& graph = prepared.graph;
  const bool has_boundary = !prepared.segments[0].boundary.empty();
  prepared.is_kept.resize(graph.values().size());
  std::vector<bool> is_exported(graph.values().size());
  const auto hand_on = [&](ValueId id, bool keeps) {
    if (id == no_value) return;
    for (const ValueId each : {id, prepared.roots[id]}) is_exported[each] = true;
    const Origin origin = graph.origin(prepared.roots[id]);
    if (keeps && (origin == Origin::Device || origin == Origin::Input))
      prepared.is_kept[prepared.roots[id]] = true;
  };
  for (const Input& input : graph.inputs()) hand_on(input.value, has_boundary || is_body);
  for (const Output& output : graph.outputs()) {
    for (const ValueId id : {output.value, output.count}) hand_on(id, has_boundary || is_body);
  }
  for (const Node& node : graph.nodes()) {
    if (keeps_all && (node.family != nullptr || !node.bodies.empty())) {
      for (const ValueId id : node.outputs) hand_on(id, true);
    }
    std::vector<ValueId> reads = node.reads();
    reads.push_back(graph.value(node.outputs[0]).live_rows);
    for (const ValueId id : reads) {
      const Node* producer = id == no_value ? nullptr : graph.producer(id);
      if (producer != nullptr && (producer->segment < node.segment || node.def->ends_segment))
        hand_on(id, !node.def->reads_shapes_only);
    }
  }
  for (Prepared::Segment& segment : prepared.segments) {
    for (const Node* node : segment.nodes)
      std::ranges::copy_if(node->outputs, std::back_inserter(segment.exports),
                           [&](ValueId id) { return is_exported[id]; });
  }
}

}  // namespace

std::size_t bytes_for(const DeviceTensor& tensor) {
  const std::int64_t extent = tensor.layout.extent();
  require(extent <= most_elements, "a tensor takes {} elements with its padding, expected at most {}", extent,
          most_elements);
  return static_cast<std::size_t>(extent) * size_of(tensor.dtype);
}

std::vector<ops::Offer> offers_of(const Prepared::RunningNode& running) {
  std::vector<ops::Offer> merged;
  for (const ops::Offer& offer : running.offers) {
    const auto same = std::ranges::find(merged, offer.variant, &ops::Offer::variant);
    if (same == merged.end())
      merged.push_back(offer);
    else
      *same = {offer.variant, std::min(same->fit, offer.fit), same->cost + offer.cost};
  }
  std::erase_if(merged, [](const ops::Offer& offer) { return offer.fit == ops::Fit::No; });
  return merged;
}

ocl::DeviceInfo Settings::told(ocl::DeviceInfo device) const {
  if (options.portable) device.can = device.can.portable();
  device.can.wgmma &= options.hopper;
  device.can.chains &= options.chains && device.can.wgmma && !barred.contains("chain");
  if (adjust_device) adjust_device(device);
  return device;
}

Prepared prepare(Graph graph, const ocl::DeviceInfo& real_device, const Settings& settings, bool is_body) {
  const ocl::DeviceInfo device = settings.told(real_device);
  // A preferred family is to meet the operator as it is.
  simplify(graph, settings.optimise, device.can.simt && settings.preferred_family.empty());
  assign_storage_types(graph, settings.options);
  if (settings.optimise) {
    rules::Rewriter{graph}.run({rules::merge_siblings});
    if (device.can.wgmma) rules::Rewriter{graph}.run({rules::fold_norm});
    assign_storage_types(graph, settings.options);
  }
  choose_kernels(graph, device, settings.preferred_family, [&](const ops::KernelFamily& family) {
    return settings.admits(family.name, {}, family.is_untried);
  });
  assign_layouts(graph);
  assign_segments(graph);
  if (settings.optimise) {
    concatenate_in_place(graph);
    mark_live_rows(graph);
  }

  const auto finish = [&](Graph whole, const std::set<ValueId>& chained) {
    // A task has too few registers for a prologue, and would save no launch by it.
    const auto fuse = [&](rules::Rewriter& out, const rules::Use& root) {
      return chained.contains(root.id) ? rules::Edit{} : rules::fuse_prologue(out, root);
    };
    if (settings.optimise) rules::Rewriter{whole}.run({fuse}, rules::Sweep::Backward);
    return set_up(std::move(whole), real_device, settings, is_body, chained);
  };
  // Whoever names kernels, or looks at each node, gets a launch for each.
  const bool may_chain = device.can.chains && !is_body && !settings.keeps_all_values &&
                         !settings.keeps_offers && settings.preferred_family.empty() &&
                         settings.forced_variants.empty();
  if (!may_chain) return finish(std::move(graph), {});
  Prepared unchained = finish(graph, {});
  const std::set<ValueId> chained = values_to_chain(unchained, settings.chains_all);
  return chained.empty() ? std::move(unchained) : finish(std::move(graph), chained);
}

Prepared set_up(Graph graph, const ocl::DeviceInfo& real_device, const Settings& settings, bool is_body,
                const std::set<ValueId>& chained) {
  const ocl::DeviceInfo device = settings.told(real_device);
  Prepared prepared{.graph = std::move(graph),
                    .guard_bytes = settings.guard_bytes,
                    .most_buffer_bytes = device.max_buffer_bytes};
  for (ValueId id = 0; id < std::ssize(prepared.graph.values()); ++id)
    prepared.roots.push_back(root_of(prepared.graph, id));
  Preparer preparer{prepared, device, settings};
  prepared.segments.resize(1);
  prepared.most_chain_groups = settings.most_chain_groups;
  for (const Node& node : prepared.graph.nodes()) {
    const auto running = static_cast<int>(prepared.nodes.size());
    if (node.segment == std::ssize(prepared.segments))
      prepared.segments.push_back({.first_running = running, .end_running = running});
    Prepared::Segment& segment = prepared.segments.back();
    (node.def->ends_segment ? segment.boundary : segment.nodes).append_range(node.stages());
    if (node.family != nullptr)
      with_node_context(node, [&] { preparer.set_up(node, chained.contains(node.outputs[0])); });
    segment.end_running = static_cast<int>(prepared.nodes.size());
  }
  preparer.check_forced();
  // Where plans are made in mid-run, asking for addresses would cost more than it saves.
  if (device.can.keep_addresses && !is_body && prepared.segments.size() == 1 && !prepared.nodes.empty() &&
      !prepared.has_chains)
    prepared.find_address = ops::Program{kernels::find_address, 1}.add_to(preparer).index;
  find_exports(prepared, is_body, settings.keeps_all_values);
  return prepared;
}

}  // namespace clarinet::runtime
