#include "runtime/recognise/rebuild.hpp"

#include <algorithm>

#include "runtime/graph/inference.hpp"
#include "runtime/model/builder_state.hpp"

namespace clarinet::recognition {
namespace {

using namespace schema;

void append_field(std::string& key, std::string_view field) {
  key += fmt::format("{}:", field.size());
  key += field;
}

std::string attribute_bytes(const OpUnion& op) {
  flatbuffers::FlatBufferBuilder out{128};
  out.ForceDefaults(true);
  out.Finish(op.Pack(out));
  return {reinterpret_cast<const char*>(out.GetBufferPointer()), out.GetSize()};
}

/// Exporters store a small constant again for each of its readers.
std::string identity_of(const Use& use) {
  const ops::Value& value = use.value();
  if (use.graph->producer(use.id) != nullptr || !value.data || !runtime::is_small(value))
    return "=" + value.name;
  return to_string(value.dtype) + ops::to_string(value.shape) +
         std::string{reinterpret_cast<const char*>(value.data->data()), value.data->byte_size()};
}

Dim row_size(const Dims& shape) { return ops::product({shape.begin() + 1, shape.end()}); }

}  // namespace

const Graph& Rebuild::graph() const { return builder.internal().graph; }

const ops::Value& Rebuild::known(const Value& value) const {
  return graph().value(builder.internal().find(value));
}

Use Rebuild::use(const Value& value) { return terms_.use(graph(), builder.internal().find(value)); }

std::vector<Value> Rebuild::add_like(const runtime::Node& model, const std::vector<Value>& inputs,
                                     const std::vector<std::string>& output_names) {
  std::string key = EnumNameOp(model.op.type);
  append_field(key, model.bodies.empty() ? attribute_bytes(model.op) : fmt::to_string(computed_.size()));
  for (const Value& input : inputs) append_field(key, input.name.empty() ? "" : identity_of(use(input)));
  if (const auto found = computed_.find(key); found != computed_.end()) return found->second;
  const std::vector<Value> outputs = builder.internal().add_like(model, inputs, output_names);
  terms_.describe(graph(), graph().nodes().back());
  return computed_[key] = outputs;
}

Value Rebuild::value_of(const Use& use) {
  if (use.graph == &graph()) return {use.value().name};
  if (const std::optional<Tensor>& data = use.value().data) return builder.constant(*data);
  return use->made.graph == &graph() ? Value{use->made.value().name} : Value{};
}

Value Rebuild::vector_of(const std::vector<Use>& elements) {
  std::vector<Value> parts;
  for (const Use& element : elements) {
    parts.push_back(reshaped(value_of(element), {1}));
    if (parts.back().name.empty()) return {};
  }
  return add(ConcatDef{}, parts);
}

Value Rebuild::reshaped(const Value& value, const Dims& shape, bool keeps_rows) {
  if (value.name.empty()) return {};
  const Dims own = known(value).shape;
  const std::ptrdiff_t first = keeps_rows ? 1 : 0;
  if (std::equal(own.begin() + first, own.end(), shape.begin() + first, shape.end())) return value;
  std::vector<Value> sizes(first, builder.integers({0}));
  bool has_open_size = false;
  for (const Dim& size : std::span{shape}.subspan(first)) {
    const auto same = std::find(own.begin() + first, own.end(), size);
    if (size.fixed() || same == own.end()) {
      if (size == 0 || (!size.fixed() && std::exchange(has_open_size, true))) return {};
      sizes.push_back(builder.integers({size.fixed() ? size.value() : -1}));
    } else {
      sizes.push_back(add(GatherDef{}, {add(ShapeOfDef{}, {value}), builder.integers({same - own.begin()})}));
    }
  }
  return add(ReshapeDef{.allow_zero = !keeps_rows},
             {value, sizes.empty() ? builder.integers({}) : add(ConcatDef{}, sizes)});
}

const Replacement* Rebuild::counted(const Use& use) const {
  const auto found = counted_.find(use.term);
  return found == counted_.end() ? nullptr : &found->second;
}

Value Rebuild::padded(const Use& use) {
  const Replacement* rows = counted(use);
  if (rows == nullptr || use.shape().empty() || row_size(use.shape()) != row_size(known(rows->value).shape))
    return {};
  return reshaped(rows->value, use.shape(), true);
}

std::pair<std::vector<Value>, Value> Rebuild::rows_of(const std::vector<Use>& uses) {
  std::vector<Value> values;
  for (const Use& each : uses) {
    const Value rows = padded(each);
    if (rows.name.empty() || counted(each)->count.name != counted(uses[0])->count.name) break;
    values.push_back(rows);
  }
  if (values.size() == uses.size()) return {values, counted(uses[0])->count};
  values.clear();
  for (const Use& each : uses) values.push_back(reshaped(value_of(each), each.shape()));
  return {values, {}};
}

Value Rebuild::replace(const Use& root, const Replacement& replacement) {
  Value value = replacement.value;
  if (!replacement.count.name.empty()) {
    counted_[root.term] = replacement;
    value = builder.add(SliceDef{}, {value, builder.integers({0}), replacement.count}, name);
  }
  terms_.set(graph(), builder.internal().find(value), root.term);
  return value;
}

std::optional<Replacement> row_by_row(Rebuild& out, const Use& root) {
  const runtime::Node& node = *root->node;
  if (node.def->rows_read == nullptr || node.outputs.size() != 1 || root.shape().empty()) return std::nullopt;
  std::vector<Value> inputs;
  std::vector<Use> with_rows;
  for (int i = 0; i < std::ssize(node.inputs); ++i) {
    const ValueId id = node.inputs[i];
    inputs.push_back({id == ops::no_value ? "" : out.graph().value(id).name});
    if (id == ops::no_value) continue;
    const Use input = out.use(inputs.back());
    if (node.def->rows_read(out.graph().view(node), i, root.id) == root.id) {
      inputs.back() = out.padded(input);
      with_rows.push_back(input);
    } else if (out.counted(input) != nullptr ||
               (node.def->host_inputs.has(i) && !input.value().is_constant)) {
      return std::nullopt;
    }
  }
  const Value count =
      with_rows.empty() || out.counted(with_rows[0]) == nullptr ? Value{} : out.rows_of(with_rows).second;
  if (count.name.empty()) return std::nullopt;
  return Replacement{out.add_like(node, inputs)[0], count};
}

}  // namespace clarinet::recognition
