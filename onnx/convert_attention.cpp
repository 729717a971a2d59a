// Attention and RotaryEmbedding.
#include <cmath>

#include "onnx/node_import.hpp"

namespace clarinet::importer {
namespace {

using namespace schema;
using enum Function;

/// An input as [batch, head, row, depth].
Expression by_head(NodeImport& node, int input, const char* attribute) {
  Expression x = node.input(input);
  if (node.rank(input) == 4) return x;
  const std::int64_t heads = node.integer(attribute, 0);
  require(node.rank(input) == 3 && heads >= 1, "input {} has rank {}, expected rank 4, or rank 3 with {}",
          input, node.rank(input), attribute);
  const Expression depth = node.size_of(x, 2) / node.vector({heads});
  return node.transpose(node.reshape(x, {node.slice(node.shape_of(x), 0, 2), node.vector({heads}), depth}),
                        {0, 2, 1, 3});
}

/// The inverse, for a result.
Expression like_first_input(NodeImport& node, const Expression& x) {
  if (node.rank(0) == 4) return x;
  return node.reshape(node.transpose(x, {0, 2, 1, 3}), {node.slice(node.shape_of(node.input(0)), 0, 2),
                                                        node.size_of(x, 1) * node.size_of(x, 3)});
}

/// Each head of keys or values, once for each head of queries that shares it.
Expression for_each_head(NodeImport& node, const Expression& x, const Expression& queries) {
  const Expression repeats = node.size_of(queries, 1) / node.size_of(x, 1);
  if (const std::optional<Tensor> known = node.builder().contents(repeats); known && known->integer(0) == 1)
    return x;
  const Expression spread = node.expand(node.unsqueeze(x, {2}), node.joined({repeats, node.vector({1, 1})}));
  return node.reshape(spread,
                      {node.size_of(x, 0), node.size_of(queries, 1), node.slice(node.shape_of(x), 2)});
}

/// The mask, the causal order, the window and the padding, as one term of the scores.
std::optional<Expression> bias_of(NodeImport& node, const Expression& queries, const Expression& keys) {
  const Expression rows = node.size_of(queries, 2);
  const Expression columns = node.size_of(keys, 2);
  const Expression blocked = node.constant(Tensor::of<float>({}, {-INFINITY}));
  std::optional<Expression> bias;
  const auto allow_only = [&](const Expression& allowed) {
    bias = node.where(allowed, bias.value_or(node.number(0, blocked)), blocked);
  };
  if (node.has_input(3)) {
    if (node.info(3).dtype == DType::Bool)
      allow_only(node.input(3));
    else
      bias = node.as(DType::F32, node.input(3));
    if (node.rank(3) > 0 && node.info(3).shape.back().size != 1) {
      const Expression pads =
          node.joined({node.vector(Shape(2 * node.rank(3) - 1)), columns - node.size_of(*bias, -1)});
      bias = node.add(PadDef{}, {*bias, pads, blocked});
    }
  }
  const Expression key = node.iota(columns);
  Expression query = node.iota(rows, 1);
  if (node.has_input(4)) query = query + node.size_of(node.input(4), 2);
  if (node.has_input(6)) {
    const Expression lengths = node.unsqueeze(node.input(6), {1, 2, 3});
    query = query + (lengths - rows);
    allow_only(key < lengths);
  }
  if (node.flag("is_causal")) allow_only(key <= query);
  if (const std::int64_t reach = node.integer("left_window_size", -1); reach >= 0)
    allow_only(query - key <= node.vector({reach}));
  if (const std::int64_t reach = node.integer("right_window_size", -1); reach >= 0)
    allow_only(key - query <= node.vector({reach}));
  return bias;
}

std::vector<Value> attention(NodeImport& node) {
  const Expression queries = by_head(node, 0, "q_num_heads");
  const auto with_past = [&](int input) {
    const Expression latest = by_head(node, input, "kv_num_heads");
    return node.has_input(input + 3) ? node.joined({node.input(input + 3), latest}, 2) : latest;
  };
  const Expression all_keys = with_past(1);
  const Expression all_values = with_past(2);
  const Expression keys = for_each_head(node, all_keys, queries);
  const Expression values = for_each_head(node, all_values, queries);
  const std::optional<Expression> bias = bias_of(node, queries, keys);
  const auto fixed_depth = [&](const Value& x) { return node.builder().info(x).shape[3].size; };
  const auto is_shallow = [&](const Value& x) { return fixed_depth(x) >= 1 && fixed_depth(x) <= 256; };
  const float cap = node.real("softcap", 0);
  const bool shows_scores = node.output_count() > 3 && !node.proto().output(3).empty();
  if (cap <= 0 && !shows_scores && is_shallow(queries) && is_shallow(keys) && is_shallow(values)) {
    const AttentionDef op{
        .scale = node.real("scale", 1 / std::sqrt(static_cast<float>(fixed_depth(queries)))),
        .zero_for_nan = bias.has_value()};
    return {like_first_input(node, node.add(op, {queries, keys, values, bias.value_or(Expression{})})),
            all_keys, all_values};
  }
  // By qk_matmul_output_mode.
  std::array<Expression, 4> scores;
  const Expression product = node.mat_mul(node.as(DType::F32, queries), keys, true);
  scores[0] = node.has("scale") ? product * node.real("scale", 1)
                                : product / node.as(DType::F32, node.size_of(queries, 3))(Sqrt);
  scores[1] = cap > 0 ? (scores[0] / cap)(Tanh)*cap : scores[0];
  scores[2] = bias ? scores[1] + *bias : scores[1];
  scores[3] = node.add(SoftmaxDef{}, {scores[2]});
  if (bias) scores[3] = node.where(scores[3](IsNan), node.number(0, product), scores[3]);
  const int shown = node.small_integer("qk_matmul_output_mode", 0);
  require(shown >= 0 && shown <= 3, "qk_matmul_output_mode is {}, expected 0 to 3", shown);
  const DType dtype = node.info(0).dtype;
  return {like_first_input(node, node.as(dtype, node.mat_mul(scores[3], values))), all_keys, all_values,
          node.as(dtype, scores[shown])};
}

/// x * cos + partner * sin, with tables as wide as a head, so that both products are steps of a kernel.
Value rotary_embedding(NodeImport& node) {
  const Expression x = by_head(node, 0, "num_heads");
  const Expression depth = node.size_of(x, 3);
  const std::int64_t rotated = node.integer("rotary_embedding_dim", 0);
  const Expression half = (rotated > 0 ? node.vector({rotated}) : depth) / 2;
  const Expression place = node.iota(half * 2);
  const bool interleaves = node.flag("interleaved");
  const Expression pair = interleaves ? place / 2 : place % half;
  const Expression sign = (interleaves ? place % 2 : place / half) * 2 - 1;
  const auto table = [&](int input) {
    const Expression rows =
        node.has_input(3) ? node.gather(node.input(input), node.input(3)) : node.input(input);
    return node.unsqueeze(node.gather(rows, pair, -1), {1});
  };
  const Expression turned = rotated > 0 ? node.slice(x, node.vector({0}), half * 2, 3) : x;
  const Expression partner = node.gather(turned, interleaves ? place - sign : place - sign * half, 3);
  const Expression result = turned * table(1) + partner * (table(2) * node.as(DType::F32, sign));
  return like_first_input(node,
                          rotated > 0 ? node.joined({result, node.slice(x, half * 2, depth, 3)}, 3) : result);
}

}  // namespace

void add_attention_converters(Converters& converters) {
  converters.insert({{"Attention", attention}, {"RotaryEmbedding", rotary_embedding}});
}

}  // namespace clarinet::importer
