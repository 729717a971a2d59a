#include "clarinet/tensor.hpp"

#include <cmath>
#include <cstdlib>
#include <cstring>
#include <limits>
#include <ranges>

#include "base/fail.hpp"

namespace clarinet {
namespace {

using Half = _Float16;

/// A sign, four bits of exponent and three of fraction. It has no infinity, and saturates at 448.
class E4m3 {
 public:
  E4m3() = default;
  explicit E4m3(double value) : bits_{std::signbit(value) ? sign : std::uint8_t{0}} {
    const double size = std::fmin(std::abs(value), 448);
    const int exponent = std::ilogb(std::fmax(size, 0x1p-6));
    const auto eighths = static_cast<int>(std::nearbyint(std::ldexp(size, 3 - exponent)));
    bits_ |= std::isnan(value) ? nan : 8 * (exponent + 6) + eighths;
  }

  operator float() const {
    const int exponent = std::max(bits_ >> 3 & 15, 1);
    const auto eighths = static_cast<float>((bits_ & nan) - 8 * (exponent - 1));
    const float size = (bits_ & nan) == nan ? NAN : std::ldexp(eighths, exponent - 10);
    return (bits_ & sign) != 0 ? -size : size;
  }

 private:
  static constexpr std::uint8_t sign = 0x80;
  static constexpr std::uint8_t nan = 0x7f;

  std::uint8_t bits_;
};

/// Calls `work` with `data` as a pointer to its element type.
template <class Work>
decltype(auto) typed(DType dtype, std::byte* data, const Work& work) {
  switch (dtype) {
    case DType::F32: return work(reinterpret_cast<float*>(data));
    case DType::F16: return work(reinterpret_cast<Half*>(data));
    case DType::F8: return work(reinterpret_cast<E4m3*>(data));
    case DType::I64: return work(reinterpret_cast<std::int64_t*>(data));
    case DType::I32: return work(reinterpret_cast<std::int32_t*>(data));
    case DType::I8: return work(reinterpret_cast<std::int8_t*>(data));
    default: return work(reinterpret_cast<std::uint8_t*>(data));
  }
}

template <class To, class From>
To convert(From value) {
  if constexpr (std::is_integral_v<To> && !std::is_integral_v<From>) {
    using Limits = std::numeric_limits<To>;
    const auto real = static_cast<double>(value);
    if (std::isnan(real)) return 0;
    if (real >= static_cast<double>(Limits::max())) return Limits::max();
    return real <= static_cast<double>(Limits::min()) ? Limits::min() : static_cast<To>(real);
  } else {
    return static_cast<To>(+value);
  }
}

template <class To, class From>
void assign(To& element, DType dtype, From value) {
  element = dtype == DType::Bool ? static_cast<To>(value != 0) : convert<To>(value);
}

Shape dense_pitches(const Shape& shape, Format format) {
  const std::vector<int> order = axis_order(format, shape.size());
  Shape pitches(shape.size());
  std::int64_t pitch = 1;
  for (const int axis : std::views::reverse(order)) {
    pitches[axis] = pitch;
    pitch = checked_mul(pitch, shape[axis]);
  }
  return pitches;
}

std::shared_ptr<std::byte> allocate_zeros(DType dtype, const Shape& shape) {
  // calloc leaves large blocks untouched until they are used.
  void* memory = std::calloc(std::max<std::int64_t>(element_count(shape), 1), size_of(dtype));
  if (memory == nullptr) {
    fail(ErrorKind::Input, "the host has no memory for a tensor of {} {}", to_string(dtype),
         to_string(shape));
  }
  return {static_cast<std::byte*>(memory), std::free};
}

struct CopyAxis {
  std::int64_t size = 1;
  std::int64_t from_pitch = 1;
  std::int64_t to_pitch = 1;
};

/// From the target's slowest axis to its fastest, with those joined that are one run in both tensors.
std::vector<CopyAxis> copy_axes(const Tensor& from, const Tensor& to) {
  std::vector<CopyAxis> axes;
  for (std::size_t i = 0; i < from.shape().size(); ++i) {
    if (from.shape()[i] > 1) axes.push_back({from.shape()[i], from.pitches()[i], to.pitches()[i]});
  }
  std::ranges::sort(axes, std::greater{}, &CopyAxis::to_pitch);
  std::vector<CopyAxis> joined(1);
  for (CopyAxis axis : axes) {
    const CopyAxis outer = joined.back();
    if (outer.size == 1 ||
        (outer.from_pitch == axis.size * axis.from_pitch && outer.to_pitch == axis.size * axis.to_pitch)) {
      axis.size *= outer.size;
      joined.pop_back();
    }
    joined.push_back(axis);
  }
  return joined;
}

template <class T>
void copy_strided(const T* from, T* to, std::span<const CopyAxis> axes) {
  const auto [size, from_pitch, to_pitch] = axes.front();
  if (axes.size() > 1) {
    for (std::int64_t i = 0; i < size; ++i)
      copy_strided(from + i * from_pitch, to + i * to_pitch, axes.subspan(1));
  } else if (from_pitch == 1 && to_pitch == 1) {
    std::memmove(to, from, size * sizeof(T));
  } else {
    for (std::int64_t i = 0; i < size; ++i) to[i * to_pitch] = from[i * from_pitch];
  }
}

}  // namespace

Tensor::Tensor(DType dtype, Shape shape, Format format) {
  auto storage = allocate_zeros(dtype, shape);
  Shape pitches = dense_pitches(shape, format);
  *this = {dtype, std::move(shape), std::move(pitches), 0, std::move(storage)};
}

Tensor::Tensor(DType dtype, const Shape& shape, Format format, std::shared_ptr<std::byte> storage)
    : Tensor{dtype, shape, dense_pitches(shape, format), 0, std::move(storage)} {}

Tensor::Tensor(DType dtype, Shape shape, Shape pitches, std::int64_t offset,
               std::shared_ptr<std::byte> storage)
    : dtype_{dtype},
      shape_{std::move(shape)},
      pitches_{std::move(pitches)},
      offset_{offset},
      size_{element_count(shape_)},
      storage_{std::move(storage)} {
  require(shape_.size() <= max_rank, "a tensor has rank {}, expected at most {}", shape_.size(), max_rank);
  require(pitches_.size() == shape_.size(), "a tensor has {} pitches, expected one for each of its {} axes",
          pitches_.size(), shape_.size());
  checked_mul(size_, static_cast<std::int64_t>(size_of(dtype)));
  row_major_ = is_dense();
}

std::int64_t Tensor::distance_to(std::int64_t position) const {
  if (position < 0 || position >= size_) {
    fail(ErrorKind::Input, "position {} is outside a tensor of {} elements", position, size_);
  }
  if (row_major_) return position;
  std::int64_t distance = 0;
  for (std::size_t axis = shape_.size(); axis-- > 0;) {
    distance += position % shape_[axis] * pitches_[axis];
    position /= shape_[axis];
  }
  return distance;
}

double Tensor::real(std::int64_t position) const {
  return typed(dtype_, data(), [&](auto* first) { return convert<double>(first[distance_to(position)]); });
}

std::int64_t Tensor::integer(std::int64_t position) const {
  return typed(dtype_, data(),
               [&](auto* first) { return convert<std::int64_t>(first[distance_to(position)]); });
}

void Tensor::set_real(std::int64_t position, double value) {
  typed(dtype_, data(), [&](auto* first) { assign(first[distance_to(position)], dtype_, value); });
}

void Tensor::set_integer(std::int64_t position, std::int64_t value) {
  typed(dtype_, data(), [&](auto* first) { assign(first[distance_to(position)], dtype_, value); });
}

bool Tensor::is_dense(Format format) const {
  const Shape dense = dense_pitches(shape_, format);
  for (std::size_t axis = 0; axis < shape_.size(); ++axis) {
    if (size_ > 0 && shape_[axis] > 1 && pitches_[axis] != dense[axis]) return false;
  }
  return true;
}

Tensor Tensor::in_format(Format format) const { return is_dense(format) ? *this : clone(format); }

Tensor Tensor::clone(Format format) const {
  Tensor result{dtype_, shape_, format};
  result.copy_from(*this);
  return result;
}

void Tensor::copy_from(const Tensor& source) {
  if (source.dtype_ != dtype_ || source.shape_ != shape_) {
    fail(ErrorKind::Input, "found {} {} to copy, expected {} {}", to_string(source.dtype_),
         to_string(source.shape_), to_string(dtype_), to_string(shape_));
  }
  if (size_ == 0) return;
  typed(dtype_, data(), [&]<class T>(T* to) {
    copy_strided(reinterpret_cast<const T*>(source.data()), to, copy_axes(source, *this));
  });
}

Tensor Tensor::cast(DType dtype) const {
  Tensor source = in_format(Format::Bfyx);
  if (dtype == dtype_) return source;
  Tensor result{dtype, shape_};
  typed(dtype_, source.data(), [&](auto* from) {
    typed(dtype, result.data(), [&](auto* to) {
      for (std::int64_t i = 0; i < size_; ++i) assign(to[i], dtype, from[i]);
    });
  });
  return result;
}

Tensor Tensor::cropped(int axis, std::int64_t start, std::int64_t count) const {
  if (axis < 0 || axis >= std::ssize(shape_) || start < 0 || count < 0 || count > shape_[axis] - start) {
    fail(ErrorKind::Input, "cannot take {} entries from {} on axis {} of {}", count, start, axis,
         to_string(shape_));
  }
  Shape shape = shape_;
  shape[axis] = count;
  return {dtype_, std::move(shape), pitches_, offset_ + start * pitches_[axis], storage_};
}

Tensor Tensor::reshaped(const Shape& shape) const {
  require_size(element_count(shape));
  const Tensor source = in_format(Format::Bfyx);
  return {dtype_, shape, dense_pitches(shape, Format::Bfyx), source.offset_, source.storage_};
}

void Tensor::require_size(std::size_t count) const {
  if (std::cmp_not_equal(count, size_)) {
    fail(ErrorKind::Input, "found {} values, expected {} for the shape {}", count, size_, to_string(shape_));
  }
}

void Tensor::require_plain(DType dtype) const {
  if (dtype != dtype_ || !row_major_) {
    fail(ErrorKind::Input,
         "the tensor holds {} with pitches {}, expected dense {} in bfyx: call cast() first",
         to_string(dtype_), to_string(pitches_), to_string(dtype));
  }
}

}  // namespace clarinet
