#pragma once

#include "base/files.hpp"
#include "runtime/graph/graph.hpp"

namespace clarinet {

struct Model::Contents {
  Bytes bytes;
  /// Its constants share the bytes.
  runtime::Graph graph;
  std::vector<TensorInfo> inputs;
  std::vector<TensorInfo> outputs;
  std::vector<std::string> class_names;
  std::optional<std::int64_t> class_count;
  std::optional<schema::HeadDef> head;
};

namespace runtime {

/// The newest min_reader_version that this release can read.
inline constexpr std::uint32_t reader_version = 3;

/// The one way in: checks the identifier, the structure, the version and then the meaning.
Model verified_model(const Bytes& bytes);

/// Takes over a finished buffer.
Bytes bytes_of(flatbuffers::FlatBufferBuilder& builder);

/// The main graph of a buffer whose structure is verified. Constants share the bytes.
Graph read_graph(const Bytes& bytes);
/// Leaves out the nodes that no output needs.
Bytes write_model(const Graph& main, const std::vector<std::string>& class_names,
                  const std::optional<schema::HeadDef>& head);

Task task_of(const std::vector<TensorInfo>& outputs, const std::optional<schema::HeadDef>& head);
/// Of a classifier, or of a detector with its background, if the graph or the head shows it.
std::optional<std::int64_t> class_count_of(const Graph& graph, const std::optional<schema::HeadDef>& head);

}  // namespace runtime
}  // namespace clarinet
