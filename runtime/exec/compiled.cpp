#include "runtime/exec/compiled.hpp"

#include <algorithm>
#include <deque>
#include <future>

#include "base/log.hpp"
#include "runtime/format/contents.hpp"
#include "runtime/graph/inference.hpp"
#include "runtime/passes/passes.hpp"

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

}  // namespace

Compiled::Compiled(const Model& model, std::shared_ptr<ocl::Device> on_device, const Settings& settings)
    : Compiled{graph_for(model, settings.options), std::move(on_device), settings, 0, false} {
  inputs = input_infos(prepared.graph);
  outputs = output_infos(prepared.graph);
  if (programs_built > 0) ocl::trim_cache(settings.options.cache_dir, settings.options.cache_bytes);
  if (settings.options.precision != Precision::F16) return;
  // What the callback refers to may be gone by then.
  source_.emplace(model, settings).second.options.progress = nullptr;
}

std::shared_ptr<const Compiled> Compiled::keeping_in_f32(const std::string& node) const {
  if (!source_ || std::ranges::count(source_->second.options.f32_nodes, node) > 0 ||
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

Compiled::Compiled(Graph graph, std::shared_ptr<ocl::Device> on_device, const Settings& settings,
                   int numbered_from, bool is_body)
    : device{std::move(on_device)},
      first_number{numbered_from},
      prepared{prepare(std::move(graph), device->info(), settings, is_body)},
      end_number_{first_number + static_cast<int>(prepared.nodes.size())} {
  build_programs(settings.options);
  ocl::checked([&] { load_weights(); });
  release_host_weights();
  for (const Node& node : prepared.graph.nodes()) {
    for (const std::shared_ptr<Graph>& subgraph : node.bodies) {
      const Compiled& added = *bodies_[&node].emplace_back(with_node_context(node, [&] {
        return std::make_unique<const Compiled>(std::move(*subgraph), device, settings, end_number_, true);
      }));
      end_number_ = added.end_number_;
      programs_built += added.programs_built;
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

void Compiled::build_programs(const CompileOptions& options) {
  const std::size_t at_once = device->info().can.build_in_parallel ? 8 : 1;
  const auto build = [&](const Prepared::Program& program) {
    return with_node_context(*prepared.nodes[program.node].node,
                             [&] { return device->programs().get(program.spec, options.cache_dir); });
  };
  std::deque<std::future<ocl::ProgramCache::Result>> pending;
  while (programs.size() < prepared.programs.size()) {
    while (pending.size() < at_once && programs.size() + pending.size() < prepared.programs.size()) {
      pending.push_back(std::async(at_once > 1 ? std::launch::async : std::launch::deferred, build,
                                   std::cref(prepared.programs[programs.size() + pending.size()])));
    }
    const ocl::ProgramCache::Result result = pending.front().get();
    pending.pop_front();
    programs.push_back(result.program);
    programs_built += result.was_built ? 1 : 0;
    if (options.progress)
      options.progress(static_cast<int>(programs.size()), static_cast<int>(prepared.programs.size()));
  }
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
