#include "base/model_limits.hpp"
#include "base/text.hpp"
#include "runtime/format/contents.hpp"
#include "runtime/format/reflection.hpp"

namespace clarinet {
namespace runtime {
namespace {

void check_graphs(const schema::Model& stored) {
  // The verifier aligns only a vector's length, which takes four bytes.
  const auto is_aligned = [](const auto* vector) {
    return flatbuffers::VectorLength(vector) == 0 ||
           reinterpret_cast<std::uintptr_t>(vector->Data()) % 8 == 0;
  };
  std::size_t nodes = 0;
  for (flatbuffers::uoffset_t graph = 0; graph < flatbuffers::VectorLength(stored.graphs()); ++graph) {
    nodes += flatbuffers::VectorLength(stored.graphs()->Get(graph)->nodes());
    check_node_count(nodes);
    const auto* constants = stored.graphs()->Get(graph)->constants();
    for (flatbuffers::uoffset_t i = 0; i < flatbuffers::VectorLength(constants); ++i) {
      require(
          is_aligned(constants->Get(i)->shape()) && is_aligned(constants->Get(i)->values()),
          "the model is damaged: found a constant's numbers at an odd place, expected a multiple of 8 bytes");
    }
  }
}

void check_structure(const Bytes& bytes) {
  constexpr std::size_t header_bytes = 8;
  require(bytes.size >= header_bytes, "found {} bytes, expected a clarinet model", bytes.size);
  require(bytes.size < FLATBUFFERS_MAX_BUFFER_SIZE, "the model has {} bytes, expected under 2 GiB",
          bytes.size);
  if (!schema::ModelBufferHasIdentifier(bytes.data.get())) {
    fail(ErrorKind::Model, "not a clarinet model: found the identifier {}, expected \"{}\"",
         quoted_bytes(bytes.text().substr(4, 4)), schema::ModelIdentifier());
  }
  // No table is under four bytes, so only a file that points at the same ones many times has more.
  constexpr flatbuffers::uoffset_t most_depth = 64;
  flatbuffers::Verifier verifier{reinterpret_cast<const std::uint8_t*>(bytes.data.get()), bytes.size,
                                 most_depth, static_cast<flatbuffers::uoffset_t>(bytes.size / 4)};
  require(schema::VerifyModelBuffer(verifier),
          "the model is damaged or cut short: found offsets that do not fit its {} bytes, expected a whole "
          "flatbuffer: copy or download it again",
          bytes.size);
  check_graphs(*schema::GetModel(bytes.data.get()));
}

}  // namespace

Task task_of(const std::vector<TensorInfo>& outputs, const std::optional<schema::HeadDef>& head) {
  using schema::HeadKind;
  const HeadKind kind = head ? head->kind : HeadKind::Unknown;
  const auto has = [&](Role role) { return std::ranges::contains(outputs, role, &TensorInfo::role); };
  if (kind == HeadKind::ClassMap || has(Role::ClassMap)) return Task::ClassMap;
  if (kind == HeadKind::DepthMap || has(Role::DepthMap)) return Task::DepthMap;
  if (kind != HeadKind::Unknown || (has(Role::Boxes) && has(Role::Labels) && has(Role::Scores)))
    return Task::Detection;
  return outputs.size() == 1 && outputs[0].shape.size() == 2 ? Task::Classification : Task::Other;
}

std::optional<std::int64_t> class_count_of(const Graph& graph, const std::optional<schema::HeadDef>& head) {
  if (head && head->classes > 0) return head->classes;
  ops::Dim count = ops::Dim::named("classes");
  for (const Output& output : graph.outputs()) {
    const ops::Dims& shape = graph.value(output.value).shape;
    if (graph.outputs().size() == 1 && shape.size() == 2) count = shape[1];
    const Node* source = graph.producer(output.value);
    if (output.role != Role::Labels || source == nullptr || !source->def->suppresses) continue;
    const bool is_given_labels =
        source->op.AsSelectDetections() != nullptr && graph.view(*source).has_input(2);
    if (!is_given_labels) count = graph.value(source->inputs[1]).shape.back();
  }
  return count.fixed() ? std::optional{count.value()} : std::nullopt;
}

Bytes bytes_of(flatbuffers::FlatBufferBuilder& builder) {
  const auto owner = std::make_shared<flatbuffers::DetachedBuffer>(builder.Release());
  return {{owner, reinterpret_cast<std::byte*>(owner->data())}, owner->size()};
}

Model verified_model(const Bytes& bytes) {
  check_structure(bytes);
  const schema::Model& stored = *schema::GetModel(bytes.data.get());
  require(stored.min_reader_version() <= reader_version,
          "the model needs a reader of format {}, and this release reads up to {}: upgrade clarinet",
          stored.min_reader_version(), reader_version);
  Model::Contents contents{bytes, read_graph(bytes)};
  const Graph& graph = contents.graph;
  if (stored.head() != nullptr) {
    with_context("the head", [&] { check_enums(*stored.head()); });
    stored.head()->UnPackTo(&contents.head.emplace());
  }
  contents.inputs = input_infos(graph);
  contents.outputs = output_infos(graph);
  contents.class_count = class_count_of(graph, contents.head);
  for (flatbuffers::uoffset_t i = 0; i < flatbuffers::VectorLength(stored.class_names()); ++i) {
    contents.class_names.push_back(stored.class_names()->Get(i)->str());
  }
  return Model{std::make_shared<const Model::Contents>(std::move(contents))};
}

}  // namespace runtime

Model Model::load(const std::filesystem::path& path) {
  return with_context(path.string(), [&] {
    const Bytes bytes = read_file(path);
    if (extension_of(path) != ".json") return runtime::verified_model(bytes);
    // read_file ends the bytes with a zero, so they need no copy to be a C string.
    return runtime::verified_model(runtime::parse_json(reinterpret_cast<const char*>(bytes.data.get())));
  });
}

Model Model::from_bytes(std::span<const std::byte> bytes) {
  const auto copy = std::make_shared<std::vector<std::byte>>(bytes.begin(), bytes.end());
  return runtime::verified_model({{copy, copy->data()}, copy->size()});
}

Model Model::from_json(const std::string& text) {
  return runtime::verified_model(runtime::parse_json(text.c_str()));
}

void Model::save(const std::filesystem::path& path) const {
  write_file(path, {extension_of(path) == ".json" ? std::string_view{to_json()} : contents_->bytes.text()});
}

std::span<const std::byte> Model::bytes() const {
  return {contents_->bytes.data.get(), contents_->bytes.size};
}
std::string Model::to_json() const {
  return runtime::to_json(*schema::GetModel(contents_->bytes.data.get()));
}
const std::vector<TensorInfo>& Model::inputs() const { return contents_->inputs; }
const std::vector<TensorInfo>& Model::outputs() const { return contents_->outputs; }
const std::vector<std::string>& Model::class_names() const { return contents_->class_names; }
std::optional<std::int64_t> Model::class_count() const { return contents_->class_count; }
Task Model::task() const { return runtime::task_of(contents_->outputs, contents_->head); }

}  // namespace clarinet
