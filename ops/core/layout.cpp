#include "ops/core/layout.hpp"

#include <algorithm>

#include "base/fail.hpp"

namespace clarinet::ops {

Arrangement Arrangement::with_inner(int axis, std::size_t rank, int alignment) {
  std::vector<int> order = axis_order(Format::Bfyx, rank);
  std::erase(order, axis);
  order.push_back(axis);
  return {order, alignment};
}

Layout Layout::dense(const Dims& shape, const Arrangement& arrangement) {
  Layout layout{shape, Dims(shape.size()), 0};
  Dim pitch = 1;
  for (auto axis = arrangement.order.rbegin(); axis != arrangement.order.rend(); ++axis) {
    layout.pitches[*axis] = pitch;
    pitch = axis == arrangement.order.rbegin() ? round_up(shape[*axis], arrangement.alignment)
                                               : pitch * shape[*axis];
  }
  return layout;
}

Layout Layout::unknown(std::size_t rank) {
  return {Dims(rank, Dim::named("size")), Dims(rank, Dim::named("pitch")), Dim::named("offset")};
}

Layout Layout::picked(const std::vector<int>& axes) const {
  Layout result{.offset = offset};
  for (const int axis : axes) {
    result.shape.push_back(axis == unit_axis ? 1 : shape[axis]);
    result.pitches.push_back(axis == unit_axis ? 0 : pitches[axis]);
  }
  return result;
}

Layout Layout::sliced(int axis, const Dim& start, const Dim& size, std::int64_t step) const {
  Layout result = *this;
  result.offset = offset + start * pitches[axis];
  result.shape[axis] = size;
  result.pitches[axis] = pitches[axis] * step;
  return result;
}

Layout Layout::split(int axis, const Dim& inner) const {
  Layout result = *this;
  result.shape[axis] = inner;
  result.shape.insert(result.shape.begin() + axis, ceil_div(shape[axis], inner));
  result.pitches.insert(result.pitches.begin() + axis, pitches[axis] * inner);
  return result;
}

Layout Layout::broadcast_to(const Dims& target) const {
  Layout result{target, Dims(target.size()), offset};
  const std::size_t added = target.size() - shape.size();
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) continue;
    const bool may_be_one = !shape[axis].fixed() && shape[axis] != target[added + axis];
    result.pitches[added + axis] =
        may_be_one ? pitches[axis] * Dim::opaque("not_one", {shape[axis]}) : pitches[axis];
  }
  return result;
}

std::optional<Layout> Layout::reshaped(const Dims& target) const {
  Layout result = row_major(target);
  result.offset = offset;
  if (std::ranges::contains(shape, Dim{0}) || row_major(shape).same_places({shape, pitches, 0}))
    return result;

  // Each run of axes that is contiguous in this layout must be spanned exactly by a run of the target's axes.
  auto next = static_cast<int>(target.size()) - 1;
  for (auto axis = static_cast<int>(shape.size()) - 1; axis >= 0;) {
    if (shape[axis] == 1) {
      --axis;
      continue;
    }
    const Dim pitch = pitches[axis];
    Dim run = 1;
    for (; axis >= 0 && (shape[axis] == 1 || pitches[axis] == pitch * run); --axis) run = run * shape[axis];
    for (Dim spanned = 1; spanned != run; --next) {
      if (next < 0) return std::nullopt;
      result.pitches[next] = pitch * spanned;
      spanned = spanned * target[next];
    }
  }
  return result;
}

bool Layout::has_rows_along(int axis, int alignment) const {
  for (int other = 0; other < std::ssize(shape); ++other) {
    if (shape[other] == 1) continue;
    if (other == axis ? pitches[other] != 1 : !pitches[other].multiple_of(alignment)) return false;
  }
  return offset.multiple_of(alignment);
}

bool Layout::same_places(const Layout& other) const {
  if (shape != other.shape || offset != other.offset) return false;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] != 1 && pitches[axis] != other.pitches[axis]) return false;
  }
  return true;
}

std::int64_t Layout::extent() const {
  std::int64_t last = offset.value();
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 0) return 0;
    last = checked_add(
        last, checked_mul(shape[axis].value() - 1, std::max<std::int64_t>(pitches[axis].value(), 0)));
  }
  return last + 1;
}

}  // namespace clarinet::ops
