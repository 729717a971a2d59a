// torchvision's batched_nms, and the four ways in which its detectors choose the candidates for it.
#include <limits>

#include "vision/torchvision/boxes.hpp"

namespace clarinet::vision {
namespace {

using namespace schema;
using stages::Detections;

constexpr float infinity = std::numeric_limits<float>::infinity();

struct Candidates {
  Slot boxes;
  Slot scores;
  Slot labels;
  BatchedNmsDef op;
  /// A bound that a score may equal, where the attributes' is one that it must pass.
  std::optional<float> least_score;
};

/// Each label's boxes are moved clear of the others', so that one suppression serves all.
std::optional<Candidates> as_suppression(const Use& kept) {
  Candidates found;
  Slot iou;
  Slot most_of_a_class;
  const Pattern spacing = single(term(Form::Largest, {found.boxes})) + 1;
  const Pattern moved = found.boxes + term(Form::ToFloat, {found.labels}) * spacing;
  const Patterns corners{term(Form::Part, {moved}, {4, 0, 2}), term(Form::Part, {moved}, {4, 2, 4})};
  const Pattern ordered =
      term(Form::Interleave, {term(Function::Min, corners), term(Function::Max, corners)}, {2, 2});
  const Pattern one_list = Pattern{found.scores}.such_that(
      [](const Use& scores) { return scores.count() == scores.shape().back(); });
  const Patterns inputs{ordered, one_list, number(most_of_a_class), number(iou)};
  const Pattern indices =
      column(term(Op::Slice, {term(Op::ClassNms, inputs, {0}), 0, term(Op::ClassNms, inputs, {1})}), 2, 3);
  const Pattern is_empty =
      term(Function::Equal, {term(Form::Product, {term(Op::ShapeOf, {found.boxes})}), 0});
  if (!term(Form::Head, {one_of({term(Op::If, {is_empty, nothing(), indices}), indices})}).matches(kept))
    return std::nullopt;
  // A model that keeps every box would need room for all of them.
  constexpr std::int64_t most_rows = 1 << 16;
  const bool is_overlap = iou.real() >= 0 && iou.real() <= 1;
  if (kept->numbers[0] > std::min<std::int64_t>(most_of_a_class.whole(), most_rows) || !is_overlap ||
      found.boxes.value().dtype != DType::F32)
    return std::nullopt;
  found.op = {.iou_threshold = iou.real(), .max_detections = static_cast<int>(kept->numbers[0])};
  return found;
}

/// Takes off the tests of score and size that all three lists went through.
Candidates before_filters(Candidates after) {
  for (;;) {
    Candidates before{.op = after.op, .least_score = after.least_score};
    Slot mask;
    Slot bound;
    const Pattern kept = non_zero(mask);
    if (!rows(before.boxes, kept, 4).matches(after.boxes) ||
        !rows(before.scores, kept, 1).matches(after.scores) ||
        !rows(before.labels, kept, 1).matches(after.labels))
      return after;
    const auto is_long = [&](int axis) { return at_least(side(before.boxes, axis), number(bound)); };
    if (above(before.scores, number(bound)).matches(mask)) {
      before.op.score_threshold = std::max(before.op.score_threshold, bound.real());
    } else if (at_least(before.scores, number(bound)).matches(mask)) {
      before.least_score = std::max(before.least_score.value_or(-infinity), bound.real());
    } else if (term(Function::And, {is_long(0), is_long(1)}).matches(mask)) {
      before.op.min_size = std::max(before.op.min_size, bound.real());
    } else {
      return after;
    }
    after = before;
  }
}

/// The values (0) or places (1) of a list's largest `most`, or of all if it has fewer.
Pattern best(const Pattern& list, Slot& most, std::int64_t output) {
  const Pattern k = single(term(Form::Least, {term(Form::Join, {number(most), anything()})}));
  return node<TopKDef>(
             {list, k}, [](const TopKDef& op) { return op.largest; }, output)
      .such_that([&most](const Use& use) {
        const Use& given = use->arguments[0];
        const Dim length =
            given.shape()[ops::checked_axis(use->node->op.AsTopK()->axis, given.shape().size())];
        return most.whole() >= 1 && length == given.count() &&
               size(length).matches(use->arguments[1]->arguments[0]->arguments[1]);
      });
}

Pattern softmax_of(Slot& logits) {
  return term(Op::Softmax, {logits}).such_that([](const Use& use) {
    const SoftmaxDef& op = *use->node->op.AsSoftmax();
    const Dims shape = use->made.shape();
    return !op.log && ops::checked_axis(op.axis, shape.size()) + 1 == std::ssize(shape) &&
           shape.back().fixed();
  });
}

Pattern filled(double number, const Dim& count) {
  return term(Form::Fill, {number, anything()}).such_that([count](const Use& use) {
    return use.count() == count;
  });
}

Value size_of(Recognition& out, const Clipping& clipping) {
  return out.value(out.vector_of({clipping.height, clipping.width}));
}

/// An R-CNN's first stage: the best anchors of each level, suppressed within it.
std::optional<Detections> proposals(Recognition& out, const Candidates& from) {
  Clipping clipping;
  Slot decoded;
  Slot logits;
  Slot levels;
  Slot chosen;
  if (!clipping.pattern().matches(from.boxes) || !rows(decoded, chosen, 4).matches(clipping.boxes) ||
      !term(Function::Sigmoid, {rows(logits, chosen, 1)}).matches(from.scores) ||
      !rows(levels, chosen, 1).matches(from.labels) || from.op.score_threshold > -infinity)
    return std::nullopt;
  const std::optional<Decoding> decoding = as_decoding(decoded);
  const std::vector<Use> lists = logits.parts();
  if (!decoding || chosen.parts().size() != lists.size() || levels.parts().size() != lists.size())
    return std::nullopt;
  const std::optional<Pyramid> pyramid = as_pyramid(out, decoding->boxes.parts(), decoding->deltas.parts());
  if (!pyramid || pyramid->deltas.size() != lists.size()) return std::nullopt;

  Slot per_level;
  std::vector<Use> maps;
  Dim before = 0;
  for (std::size_t level = 0; level < lists.size(); ++level) {
    Slot list;
    const Pattern places = best(list, per_level, 1);
    const std::optional<Use> map = as_map(lists[level]);
    if (!(level == 0 ? places : places + size(before)).matches(chosen.parts()[level]) ||
        list.term != lists[level].term || !map || map->count() * 4 != pyramid->deltas[level].count() ||
        !filled(static_cast<double>(level), map->count()).matches(levels.parts()[level]))
      return std::nullopt;
    before = before + list.count();
    maps.push_back(*map);
  }
  const stages::ProposalOptions options{.anchors = pyramid->anchors,
                                        .per_level = per_level.whole(),
                                        .most = from.op.max_detections,
                                        .iou_threshold = from.op.iou_threshold,
                                        .least_score = from.least_score.value_or(0),
                                        .min_size = from.op.min_size,
                                        .coding = decoding->coding};
  const stages::Image image{out.value(pyramid->image), size_of(out, clipping)};
  return stages::add_proposals(out.builder, image, out.values(maps), out.values(pyramid->deltas), options,
                               out.name);
}

/// An R-CNN's second stage: a box for each proposal and class but the first.
std::optional<Detections> refined_boxes(Recognition& out, const Candidates& from) {
  Slot logits;
  if (!term(Form::Part, {softmax_of(logits)}).matches(from.scores) || logits.shape().size() != 2)
    return std::nullopt;
  const std::int64_t classes = logits.shape()[1].value();
  const auto foreground = [&](const Pattern& all, std::int64_t width) {
    return term(Form::Part, {all}, {width * classes, width, width * classes});
  };
  Clipping clipping;
  if (!foreground(anything(), 1).matches(from.scores) ||
      !foreground(clipping.pattern(), 4).matches(from.boxes) ||
      !foreground(term(Form::Tile, {range(classes)}), 1).matches(from.labels))
    return std::nullopt;
  const std::optional<Decoding> decoding = as_decoding(clipping.boxes);
  if (!decoding || decoding->deltas.count() != logits.count() * 4) return std::nullopt;
  const auto [values, count] = out.rows_of({logits, decoding->deltas, decoding->boxes});
  if (!count || !out.counted(decoding->boxes)->images) return std::nullopt;
  stages::ClassOptions options{decoding->coding, from.op};
  options.suppression.background = 0;
  const Detections found{.boxes = out.value(values[2]),
                         .images = out.value(out.counted(decoding->boxes)->images),
                         .count = out.value(count)};
  return stages::add_refined_boxes(out.builder, out.value(values[0]), out.value(values[1]), found,
                                   out.builder.integers({0}), size_of(out, clipping), options, out.name);
}

/// SSD: the best priors of each class but the first, written out class by class.
std::optional<Detections> prior_boxes(Recognition& out, const Candidates& from) {
  const std::vector<Use> boxes = from.boxes.parts();
  const std::vector<Use> scores = from.scores.parts();
  const std::vector<Use> labels = from.labels.parts();
  if (scores.size() != boxes.size() || labels.size() != boxes.size()) return std::nullopt;
  const std::int64_t classes = std::ssize(boxes) + 1;
  Slot logits;
  Slot clipped;
  Slot threshold;
  Slot per_class;
  for (std::int64_t label = 1; label < classes; ++label) {
    const Pattern own = column(softmax_of(logits), label, classes);
    const Pattern passing = non_zero(above(own, number(threshold)));
    const auto top = [&](int output) { return best(rows(own, passing, 1), per_class, output); };
    if (!top(0).matches(scores[label - 1]) ||
        !rows(rows(clipped, passing, 4), top(1), 4).matches(boxes[label - 1]) ||
        !filled(static_cast<double>(label), scores[label - 1].count()).matches(labels[label - 1]))
      return std::nullopt;
  }
  Clipping clipping;
  const std::optional<Decoding> decoding =
      clipping.pattern().matches(clipped) ? as_decoding(clipping.boxes) : std::nullopt;
  const Dim priors = floor_div(logits.count(), classes);
  if (!decoding || logits.shape().back() != classes || decoding->boxes.count() != priors * 4 ||
      decoding->deltas.count() != priors * 4)
    return std::nullopt;
  stages::ClassOptions options{decoding->coding, from.op};
  options.suppression.score_threshold = threshold.real();
  options.suppression.top_k = per_class.whole();
  options.suppression.background = 0;
  options.suppression.ties = Ties::ByGroup;
  const auto shaped = [&](const Use& use, const Dims& shape) { return out.value(out.reshaped(use, shape)); };
  return stages::add_prior_boxes(
      out.builder, shaped(logits, {1, priors, classes}), shaped(decoding->deltas, {1, priors, 4}),
      shaped(decoding->boxes, {priors, 4}), size_of(out, clipping), options, out.name);
}

/// PyTorch's floor division, which allows for negative numbers.
Pattern floor_quotient(const Pattern& a, const Pattern& b) {
  const Pattern rounds =
      term(Function::And, {term(Function::Xor, {above(0, a), above(0, b)}),
                           term(Function::Not, {term(Function::Equal, {term(Function::Mod, {a, b}), 0})})});
  return one_of({term(Op::Where, {rounds, a / b - 1, a / b}), a / b});
}

/// RetinaNet's scores as a map of logits, or FCOS's as a map of scores.
Use score_map(Recognition& out, const Use& scores, bool as_logits) {
  Slot logits;
  Slot centreness;
  const auto sigmoid = [](const Pattern& x) { return term(Function::Sigmoid, {x}); };
  if (!(as_logits ? sigmoid(logits) : term(Function::Sqrt, {sigmoid(logits) * sigmoid(centreness)}))
           .matches(scores))
    return {};
  const std::optional<Use> map = as_map(logits);
  if (!map || as_logits) return map.value_or(Use{});
  const std::optional<Use> weights = as_map(centreness);
  const Dims shape = map->shape();
  if (!weights || weights->shape() != Dims{1, 1, shape[2], shape[3]}) return {};
  const auto activated = [&](const Use& use) { return out.add(Function::Sigmoid, {use}); };
  return out.add(Function::Sqrt, {out.add(Function::Mul, {activated(*map), activated(*weights)})});
}

/// RetinaNet and FCOS: the best pairs of an anchor and a class on each level.
std::optional<Detections> level_boxes(Recognition& out, const Candidates& from) {
  const std::vector<Use> boxes = from.boxes.parts();
  if (from.scores.parts().size() != boxes.size() || from.labels.parts().size() != boxes.size())
    return std::nullopt;
  Slot threshold;
  Slot per_level;
  Slot classes;
  Clipping clipping;
  stages::LevelOptions options{.suppression = from.op};
  std::vector<Use> anchors;
  std::vector<Use> deltas;
  std::vector<Use> maps;
  for (std::size_t level = 0; level < boxes.size(); ++level) {
    Slot scores;
    Slot own_anchors;
    Slot own_deltas;
    const Pattern passing = non_zero(above(scores, number(threshold)));
    const auto top = [&](int output) { return best(rows(scores, passing, 1), per_level, output); };
    const Pattern pairs = rows(passing, top(1), 1);
    const Pattern chosen = floor_quotient(pairs, number(classes));
    clipping.boxes = {};
    if (!top(0).matches(from.scores.parts()[level]) || !clipping.pattern().matches(boxes[level]) ||
        !term(Function::Mod, {pairs, number(classes)}).matches(from.labels.parts()[level]))
      return std::nullopt;
    const std::optional<Decoding> decoding = as_decoding(clipping.boxes);
    if (!decoding || !rows(own_anchors, chosen, 4).matches(decoding->boxes) ||
        !rows(own_deltas, chosen, 4).matches(decoding->deltas))
      return std::nullopt;
    const DecodeBoxesDef& coding = decoding->coding;
    if (level == 0) {
      options.coding = coding;
      options.are_logits = scores.is(Function::Sigmoid);
    }
    maps.push_back(score_map(out, scores, options.are_logits));
    const std::optional<Use> map = as_map(own_deltas);
    if (!maps.back() || !map || maps.back().count() * 4 != map->count() * classes.whole() ||
        coding.weights != options.coding.weights || coding.max_log_size != options.coding.max_log_size ||
        coding.distances != options.coding.distances)
      return std::nullopt;
    anchors.push_back(own_anchors);
    deltas.push_back(own_deltas);
  }
  const std::optional<Pyramid> pyramid = as_pyramid(out, anchors, deltas);
  if (!pyramid) return std::nullopt;
  options.anchors = pyramid->anchors;
  options.choice = {.k = per_level.whole(), .classes = classes.whole()};
  options.suppression.score_threshold = threshold.real();
  const stages::Image image{out.value(pyramid->image), size_of(out, clipping)};
  return stages::add_level_boxes(out.builder, image, out.values(maps), out.values(pyramid->deltas), options,
                                 out.name);
}

std::optional<Detections> detections_from(Recognition& out, const Candidates& candidates) {
  const Candidates unfiltered = before_filters(candidates);
  std::optional<Detections> found = proposals(out, unfiltered);
  if (!found && !unfiltered.least_score) found = refined_boxes(out, unfiltered);
  if (!found) found = prior_boxes(out, candidates);
  return found ? found : level_boxes(out, candidates);
}

}  // namespace

Replacement suppression(Recognition& out, const Use& root) {
  const std::optional<Candidates> candidates = root.is(Form::Head) ? as_suppression(root) : std::nullopt;
  const std::optional<Detections> found = candidates ? detections_from(out, *candidates) : std::nullopt;
  if (!candidates || !found) return {};
  const Use count = out.detections = out.use(found->count);
  out.kept_rows[{root.term, candidates->boxes.term}] = {out.use(found->boxes), count, Role::Boxes,
                                                        out.use(found->images)};
  out.kept_rows[{root.term, candidates->scores.term}] = {out.use(found->scores), count, Role::Scores};
  out.kept_rows[{root.term, candidates->labels.term}] = {out.use(found->labels), count, Role::Labels};
  return {};
}

Replacement kept_rows(Recognition& out, const Use& root) {
  if (!root.is(Form::Rows)) return {};
  const auto found = out.kept_rows.find({root->arguments[1].term, root->arguments[0].term});
  if (found == out.kept_rows.end()) return {};
  const ops::Value& rows = found->second.value.value();
  const bool fits = rows.dtype == root.value().dtype && rows.rank() == root.value().rank() &&
                    root->numbers[0] == (found->second.role == Role::Boxes ? 4 : 1);
  return fits ? found->second : Replacement{};
}

}  // namespace clarinet::vision
