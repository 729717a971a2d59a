#include "runtime/passes/rules.hpp"

namespace clarinet::rules {
namespace {

using namespace schema;

bool is_plain_sample(const Use& use) {
  if (!made_by({Op::GridSample}).matches(use) || use.value().rank() != 4) return false;
  const auto& op = use.attributes<GridSampleDef>();
  return op.mode == Interpolation::Linear && op.border == SampleBorder::Zero && !op.align_corners &&
         !op.in_pixels;
}

/// The levels' samples [N,C,Q,points], if a value is those side by side, or stacked and then flattened.
std::vector<Use> samples_in(const Use& joined) {
  Use concat = joined;
  while (made_by({Op::Reshape, Op::Unsqueeze}).matches(concat)) concat = concat.input(0);
  const bool has_levels = made_by({Op::Concat}).matches(concat);
  if (has_levels && ops::checked_axis(concat.attributes<ConcatDef>().axis, concat.shape().size()) != 3)
    return {};
  std::vector<Use> samples(has_levels ? concat.node()->inputs.size() : 1);
  for (std::size_t level = 0; level < samples.size(); ++level) {
    const Use part = has_levels ? concat.input(level) : concat;
    const Use& sample = samples[level] =
        made_by({Op::Unsqueeze, Op::Reshape}).matches(part) ? part.input(0) : part;
    const auto leads_alike = [&](const Use& each) {
      return each.value().rank() >= 4 &&
             std::equal(each.value().shape.begin(), each.value().shape.begin() + 3,
                        joined.value().shape.begin());
    };
    if (!is_plain_sample(sample) || !leads_alike(sample) || !leads_alike(part)) return {};
  }
  return samples;
}

}  // namespace

Edit join_deformable_attention(Rewriter& out, const Use& root) {
  if (!made_by({Op::Reduce}).matches(root) || !root.is(Form::Total) || root.value().rank() != 3) return {};
  const Use terms = root.input(0);
  const Dims shape = terms.shape();
  if (!terms.is(Function::Mul) || shape.size() != 4 || terms->made.shape() != shape ||
      root.shape() != Dims{shape[0], shape[1], shape[2]})
    return {};
  for (const int side : {0, 1}) {
    const Use& joined = terms->arguments[side];
    std::vector inputs{terms->arguments[1 - side]};
    if (joined.value().rank() != 4 || joined.shape()[1] != shape[1] || inputs[0].value().rank() != 4)
      continue;
    for (const Use& sample : samples_in(joined))
      inputs.insert(inputs.end(), {sample.input(0), sample.input(1)});
    if (inputs.size() > 1) return out.add(DeformableAttentionDef{}, inputs);
  }
  return {};
}

}  // namespace clarinet::rules
