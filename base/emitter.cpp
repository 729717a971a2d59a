#include "base/emitter.hpp"

#include "base/fail.hpp"

namespace clarinet {

Expression Expression::operator()(schema::Function function, float alpha, float beta) const {
  return emitter->add(schema::ElementwiseDef{.function = function, .alpha = alpha, .beta = beta}, {*this});
}

Expression apply(schema::Function function, const Operand& a, const Operand& b) {
  const Expression& given = a.value.emitter != nullptr ? a.value : b.value;
  const auto value_of = [&](const Operand& side) {
    if (side.value.emitter != nullptr) return side.value;
    // A half would round a factor such as a third.
    const bool is_half = given.emitter->builder().info(given).dtype == DType::F16 && &side == &b;
    return is_half ? given.emitter->with(given.emitter->builder().scalar(static_cast<float>(side.number)))
                   : given.emitter->number(side.number, given);
  };
  return given.emitter->add(function, {value_of(a), value_of(b)});
}

Expression Emitter::number(double value, const Value& like) {
  Tensor tensor{builder().info(like).dtype, {}};
  tensor.set_real(0, value);
  return with(builder().constant(tensor));
}

Expression Emitter::as(DType dtype, const Value& value) {
  return builder().info(value).dtype == dtype ? with(value) : add(schema::CastDef{.to = dtype}, {value});
}

Expression Emitter::exactly_as(DType dtype, const Value& value) {
  const DType from = builder().info(value).dtype;
  const bool may_round =
      is_float(from) != is_float(dtype) && clarinet::size_of(from) >= 4 && clarinet::size_of(dtype) >= 4;
  return may_round ? add(schema::CastDef{.to = dtype, .exact = true}, {value}) : as(dtype, value);
}

Expression Emitter::move_axis(const Value& value, int from, int to) {
  std::vector<int> order = axis_order(Format::Bfyx, builder().info(value).shape.size());
  const auto count = static_cast<int>(order.size());
  for (int* axis : {&from, &to}) {
    require(*axis >= -count && *axis < count, "found axis {}, expected {} to {}", *axis, -count, count - 1);
    *axis = (*axis + count) % count;
  }
  order.erase(order.begin() + from);
  order.insert(order.begin() + to, from);
  return from == to ? with(value) : transpose(value, order);
}

Expression Emitter::iota(const Value& count, int trailing) {
  const Expression numbers = add(schema::IotaDef{}, {count});
  std::vector<int> added = axis_order(Format::Bfyx, 1 + trailing);
  return trailing == 0 ? numbers : unsqueeze(numbers, {added.begin() + 1, added.end()});
}

Expression Emitter::slice(const Value& vector, std::int64_t start, std::int64_t end) {
  return add(schema::SliceDef{}, {vector, builder().integers({start}), builder().integers({end})});
}

}  // namespace clarinet
