// Operators that compare their elements' coordinates.
#include "onnx/node_import.hpp"

namespace clarinet::importer {
namespace {

/// Which diagonal each element of input 0's matrices lies on. Those above the main one are positive.
Expression diagonals(NodeImport& node) {
  require(node.rank(0) >= 2, "found rank {}, expected matrices", node.rank(0));
  return node.iota(node.size_of(node.input(0), -1)) - node.iota(node.size_of(node.input(0), -2), 1);
}

Value trilu(NodeImport& node) {
  const Expression k = node.has_input(1) ? node.input(1) : node.vector({0});
  const Expression kept = node.flag("upper", true) ? k <= diagonals(node) : diagonals(node) <= k;
  return node.where(kept, node.input(0), node.number(0, node.input(0)));
}

Value eye_like(NodeImport& node) {
  const DType dtype = node.has("dtype") ? dtype_from_onnx(node.integer("dtype", 0)) : node.info(0).dtype;
  return node.as(dtype, equal(diagonals(node), node.vector({node.integer("k", 0)})));
}

Value one_hot(NodeImport& node) {
  const int rank = node.rank(0) + 1;
  const int axis = node.small_integer("axis", -1);
  const Expression indices = node.unsqueeze(node.as(DType::I64, node.input(0)), {axis});
  const Expression depth = node.sizes(1);
  const Expression places = node.iota(depth, rank - 1 - (axis + rank) % rank);
  const Expression is_hot = equal(indices, places) | equal(indices, places - depth);
  return node.where(is_hot, node.slice(node.input(2), 1, 2), node.slice(node.input(2), 0, 1));
}

}  // namespace

void add_mask_converters(Converters& converters) {
  converters.insert({{"Trilu", trilu}, {"EyeLike", eye_like}, {"OneHot", one_hot}});
}

}  // namespace clarinet::importer
