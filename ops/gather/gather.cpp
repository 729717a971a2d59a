// Gather, GatherElements and GatherNd.
#include "ops/gather/indexing.hpp"

namespace clarinet::ops {
namespace {

Indexing indexing_of(const NodeView& node) {
  const schema::OpUnion& op = node.node().op;
  if (const auto* tuples = op.AsGatherNd()) return Indexing::by_tuple(node, tuples->batch_axes);
  if (const auto* elements = op.AsGatherElements()) return Indexing::by_element(node, elements->axis);
  return Indexing::along_axis(node, node.attributes<schema::GatherDef>().axis);
}

std::vector<TensorType> infer(const NodeView& node) {
  return {{node.input(0).dtype, indexing_of(node).shape}};
}

void reference(const NodeView& node, std::span<Tensor> outputs) {
  const Indexing indexing = indexing_of(node);
  for_each_coordinate(outputs[0].shape(), [&](const Shape& at, std::int64_t position) {
    copy_element(data_of(node, 0), indexing.source_of(node, at), outputs[0], position);
  });
}

Job job(const NodeView& node) {
  const Indexing indexing = indexing_of(node);
  return {
      .inputs = {{"SRC", indexing.data_view(node.input(0).device)}, {"INDICES", indexing.index_view(node)}},
      .epilogue = Epilogue::of(node),
      .parameters = indexing.parameters(node, node.input(0).device.layout)};
}

Kernel prepare(const NodeView& node, Setup& setup) {
  const Indexing indexing = indexing_of(node);
  const Program program =
      job_program(kernels::gather, setup).define("COMPONENTS", std::ssize(indexing.addressed));
  // An addressed axis must keep the vectors' alignment too.
  const Layout& data = node.input(0).device.layout;
  Walk walk = Walk::over_output(node, setup, indexing.varying_axes());
  for (const int axis : indexing.addressed) {
    while (!data.pitches[axis].multiple_of(walk.lanes)) walk.lanes /= 2;
  }
  return single_job(node, setup, program, walk, job);
}

ValueId rows_read(const NodeView& node, int input, ValueId output_rows) {
  const schema::GatherDef* op = node.node().op.AsGather();
  const bool keeps_rows = op != nullptr && checked_axis(op->axis, node.input(0).shape.size()) > 0;
  return keeps_rows ? rows_of_first_input(node, input, output_rows) : no_value;
}

}  // namespace

DEFINE_OPERATOR(Gather) {
  return {.inputs = {.fewest = 2, .most = 2, .data = {0b01}},
          .semantics = {infer, reference},
          .flow = Flow::Copies,
          .takes_epilogue = true,
          .kernels = {{.name = "gather", .prepare = prepare}},
          .rows_read = rows_read};
}

DEFINE_OPERATOR(GatherElements) { return define<schema::Op::Gather>(); }
DEFINE_OPERATOR(GatherNd) { return define<schema::Op::Gather>(); }

}  // namespace clarinet::ops
