#include "clarinet/builder.hpp"

#include "runtime/api/builder_state.hpp"
#include "runtime/format/contents.hpp"

namespace clarinet {

using runtime::no_value;
using runtime::ValueId;

Builder::Builder() : state_{std::make_unique<State>()} {}
Builder::Builder(const Model& model)
    : state_{std::make_unique<State>(
          State{model.internal().graph, model.class_names(), model.internal().head})} {}
Builder::Builder(const Builder& other) : state_{std::make_unique<State>(*other.state_)} {}
Builder::Builder(Builder&&) noexcept = default;
Builder& Builder::operator=(Builder&&) noexcept = default;
Builder::~Builder() = default;

Builder::Value Builder::input(const TensorInfo& info) {
  require(!info.name.empty() && state_->graph.find(info.name) == no_value,
          "an input is called '{}', expected a new name", info.name);
  return state_->named(state_->graph.add_input(info));
}

Builder::Value Builder::constant(const Tensor& tensor, const std::string& name) {
  return state_->named(state_->graph.add_constant(name.empty() ? "constant" : name, tensor));
}

std::vector<Builder::Value> Builder::add_node(schema::OpUnion op, const std::vector<Value>& inputs,
                                              const std::string& name,
                                              const std::vector<std::string>& output_names,
                                              std::vector<Builder> bodies) {
  const std::string node_name = name.empty() ? unused_name(schema::EnumNameOp(op.type)) : name;
  runtime::Node node = runtime::make_node(node_name, std::move(op));
  for (Builder& body : bodies)
    node.bodies.push_back(std::make_shared<runtime::Graph>(std::move(body.state_->graph)));
  for (const Value& input : inputs)
    node.inputs.push_back(input.name.empty() ? no_value
                                             : with_node_context(node, [&] { return state_->find(input); }));
  std::vector<Value> outputs;
  for (const ValueId id : state_->graph.add(std::move(node), output_names))
    outputs.push_back(state_->named(id));
  return outputs;
}

Builder::Value Builder::on_host(const Value& value) {
  return state_->named(state_->graph.on_host(state_->find(value)));
}

void Builder::output(const std::string& name, const Value& value, const OutputOptions& options) {
  const ValueId count = options.count.name.empty() ? no_value : state_->find(options.count);
  state_->graph.add_output({name, state_->find(value), options.format, count, options.role});
}

void Builder::set_class_names(std::vector<std::string> names) { state_->class_names = std::move(names); }

std::vector<TensorInfo> Builder::inputs() const { return input_infos(state_->graph); }
std::vector<TensorInfo> Builder::outputs() const { return output_infos(state_->graph); }

std::string Builder::unused_name(const std::string& wanted) const {
  return state_->graph.unused_name(wanted);
}

TensorInfo Builder::info(const Value& value) const {
  const ops::Value& known = state_->graph.value(state_->find(value));
  return {known.name, known.dtype, runtime::to_axes(known.shape)};
}

std::optional<Tensor> Builder::contents(const Value& value) const {
  return state_->graph.value(state_->find(value)).data;
}

Model Builder::build() const {
  return runtime::verified_model(runtime::write_model(state_->graph, state_->class_names, state_->head));
}

}  // namespace clarinet
