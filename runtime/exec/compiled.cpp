#include "runtime/exec/compiled.hpp"

#include <algorithm>
#include <ranges>

#include "base/log.hpp"
#include "runtime/format/contents.hpp"
#include "runtime/graph/inference.hpp"
#include "runtime/passes/passes.hpp"
#include "runtime/tune/tuner.hpp"

namespace clarinet::runtime {
namespace {

bool has_node(const Graph& graph, const std::string& name) {
  return std::ranges::any_of(graph.nodes(), [&](const Node& node) {
    return node.name == name ||
           std::ranges::any_of(node.bodies, [&](const auto& body) { return has_node(*body, name); });
  });
}

Graph graph_for(const Model& model, const CompileOptions& options) {
  Graph graph = model.internal().graph;
  set_thresholds(graph, options.detection);
  for (const std::string& name : options.f32_nodes)
    require(has_node(graph, name), "found no node '{}', expected one to keep in f32", name);
  for (const auto& [name, format] : options.formats) graph.set_format(name, format);
  return graph;
}

/// A test that names its kernels gets just those.
std::shared_ptr<Tuner> tuner_for(const std::shared_ptr<ocl::Device>& device, const Settings& settings) {
  return settings.preferred_family.empty() && settings.forced_variants.empty()
             ? std::make_shared<Tuner>(device, settings)
             : nullptr;
}

/// Changes the settings so that a program is not needed again: by smaller work-groups, or else by barring its
/// kernel. Says whether it could.
bool give_way(const Prepared::Program& program, const Node& node, const Error& error, bool may_bar,
              Settings& settings) {
  if (const auto* limit = dynamic_cast<const LimitExceeded*>(&error)) {
    int& most =
        settings.group_limits.try_emplace(node.op.type, std::numeric_limits<int>::max()).first->second;
    if (std::exchange(most, std::min(most, limit->most_items)) > limit->most_items) {
      log_info(fmt::format("{} gets smaller work-groups: {}", EnumNameOp(node.op.type), error.what()));
      return true;
    }
  }
  if (may_bar && !program.tasks.empty()) {
    log_giving_way("chain", error.what());
    return settings.barred.insert("chain").second;
  }
  if (!may_bar || (program.variant.empty() && node.family == &node.def->kernels.back())) return false;
  const std::string name = node.family->name + (program.variant.empty() ? "" : "/" + program.variant);
  if (settings.barred.insert(name).second) log_giving_way(name, error.what());
  return true;
}

}  // namespace

Compiled::Compiled(const Model& model, const std::shared_ptr<ocl::Device>& on_device,
                   const Settings& settings)
    : Compiled{[&] { return graph_for(model, settings.options); }, on_device, settings,
               tuner_for(on_device, settings)} {
  inputs = input_infos(prepared.graph);
  outputs = output_infos(prepared.graph);
  if (programs_built() > 0) ocl::trim_cache(settings.options.cache_dir, settings.options.cache_bytes);
  if (settings.options.precision != Precision::F16) return;
  // What the callbacks refer to may be gone by then.
  CompileOptions& kept = source_.emplace(model, settings).second.options;
  kept.progress = kept.tuning_progress = nullptr;
}

std::shared_ptr<const Compiled> Compiled::keeping_in_f32(const std::string& node) const {
  if (!source_ || std::ranges::contains(source_->second.options.f32_nodes, node) ||
      !has_node(source_->first.internal().graph, node))
    return nullptr;
  const std::scoped_lock lock{wider_mutex_};
  if (auto known = wider_[node].lock()) return known;
  log_warning(fmt::format(
      "node '{}' overflows half, so it runs in f32 from now on; --keep-f32 does that from the start", node));
  Settings settings = source_->second;
  settings.options.f32_nodes.push_back(node);
  const auto wider = ocl::make_shared<const Compiled>(source_->first, device, settings);
  wider_[node] = wider;
  return wider;
}

Compiled::Compiled(const std::function<Graph()>& make_graph, std::shared_ptr<ocl::Device> on_device,
                   Settings settings, const std::shared_ptr<Tuner>& tuner, int numbered_from, bool is_body)
    : device{std::move(on_device)}, first_number{numbered_from} {
  if (const std::string& lack = device->info().shortcoming; !lack.empty())
    fail(ErrorKind::Device, "{}: {}", device->info().name, lack);
  for (bool is_ready = false; !is_ready;) try {
      prepared = tuner ? tuner->prepare(make_graph(), settings, is_body)
                       : prepare(make_graph(), device->info(), settings, is_body);
      is_ready = build_programs(settings, tuner != nullptr);
    } catch (const BarredFamily& family) {
      settings.barred.insert(family.name);
    }
  end_number_ = first_number + static_cast<int>(prepared.nodes.size());
  ocl::checked([&] { load_weights(); });
  release_host_weights();
  for (const Node& node : prepared.graph.nodes()) {
    for (const std::shared_ptr<Graph>& subgraph : node.bodies) {
      const Compiled& added = *bodies_[&node].emplace_back(with_node_context(node, [&] {
        return std::make_unique<const Compiled>([&] { return Graph{*subgraph}; }, device, settings, tuner,
                                                end_number_, true);
      }));
      *subgraph = {};
      end_number_ = added.end_number_;
      device_bytes += added.device_bytes;
    }
  }
}

const Node& Compiled::node_numbered(int number) const {
  for (const auto& [node, subgraphs] : bodies_) {
    for (const auto& subgraph : subgraphs) {
      if (number >= subgraph->first_number && number < subgraph->end_number_)
        return subgraph->node_numbered(number);
    }
  }
  return *prepared.nodes.at(number - first_number).node;
}

int Compiled::programs_built() const {
  int count = programs->built();
  for (const auto& [node, subgraphs] : bodies_) {
    for (const auto& subgraph : subgraphs) count += subgraph->programs_built();
  }
  return count;
}

void Compiled::finish_builds() const {
  programs->finish();
  for (const auto& [node, subgraphs] : bodies_) {
    for (const auto& subgraph : subgraphs) subgraph->finish_builds();
  }
}

bool Compiled::build_programs(Settings& settings, bool may_give_way) {
  const CompileOptions& options = settings.options;
  const auto start = std::chrono::steady_clock::now();
  // A deferred program cannot give way to another, so the kind of GPU must be known to build them all.
  const ocl::DeviceInfo told = settings.told(device->info());
  const bool may_defer = options.defer_builds && told.is_known && told.can.simt && told.can.build_in_parallel;
  programs = std::make_unique<Programs>(prepared, device, options, may_defer);
  const std::vector<int>& urgent = programs->urgent();
  const std::vector<std::jthread> threads = programs->start(urgent);
  for (const auto& [done, index] : std::views::enumerate(urgent)) {
    try {
      programs->get(index);
    } catch (const Error& error) {
      const Prepared::Program& program = prepared.programs[index];
      const Node& node = *prepared.nodes[program.node].node;
      if (!give_way(program, node, error, may_give_way, settings)) with_node_context(node, [] { throw; });
      return false;
    }
    if (options.progress) options.progress(static_cast<int>(done) + 1, static_cast<int>(urgent.size()));
  }
  build_time += std::chrono::steady_clock::now() - start;
  return true;
}

void Compiled::load_weights() {
  const cl::CommandQueue queue = device->make_queue();
  const auto contents_of = [&](ValueId id) { return prepared.graph.value(id).data.value_or(Tensor{}); };
  weights = {prepared, *device, queue};
  device_bytes += weights.bytes();

  const Status status{*device, queue};
  std::map<ValueId, cl::Buffer> unpacked;
  int unpacked_for = -1;
  const auto locate = [&](ops::MemoryId memory) {
    if (memory.kind == ops::MemoryId::Kind::Model) return weights.block(memory.index);
    if (!unpacked.contains(memory.index))
      unpacked[memory.index] = upload(*device, queue, contents_of(memory.index));
    return Address{unpacked[memory.index]};
  };
  for (const NodeLaunch& launch : prepared.at_load) {
    if (std::exchange(unpacked_for, launch.node) != launch.node) unpacked.clear();
    BoundLaunch{launch, *this, locate, status.buffer()}.enqueue(queue);
  }
  ocl::StatusWord word;
  queue.enqueueReadBuffer(status.buffer(), CL_TRUE, 0, sizeof(word), &word);
  throw_if_faulty(word, *this, "a weight");
}

/// Plans need only the constants that shape arithmetic reads. The rest are copied out, so that the file can
/// be freed.
void Compiled::release_host_weights() {
  Graph& graph = prepared.graph;
  for (ValueId id = 0; id < std::ssize(graph.values()); ++id) {
    ops::Value& value = graph.values()[id];
    if (!value.data) continue;
    const auto is_on_host = [&](const Node* reader) {
      return graph.origin(reader->outputs[0]) == Origin::Host || reader->def->ends_segment;
    };
    if (is_small(value) || std::ranges::any_of(graph.readers(id), is_on_host)) {
      value.data = value.data->clone();
    } else {
      value.data.reset();
    }
  }
}

}  // namespace clarinet::runtime
