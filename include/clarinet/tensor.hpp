#pragma once

#include <algorithm>
#include <memory>
#include <span>
#include <type_traits>

#include "clarinet/types.hpp"

namespace CLARINET_API clarinet {

template <class T>
constexpr DType dtype_of() {
  if constexpr (std::is_same_v<T, float>)
    return DType::F32;
  else if constexpr (std::is_same_v<T, std::int64_t>)
    return DType::I64;
  else if constexpr (std::is_same_v<T, std::int32_t>)
    return DType::I32;
  else if constexpr (std::is_same_v<T, std::int8_t>)
    return DType::I8;
  else if constexpr (std::is_same_v<T, std::uint8_t>)
    return DType::U8;
  else {
    static_assert(std::is_same_v<T, bool>, "not the element type of a tensor");
    return DType::Bool;
  }
}

/// A type, a shape, an offset and pitches over host memory. Copies and views share the memory.
class Tensor {
 public:
  /// An empty f32 vector.
  Tensor() = default;
  /// Filled with zeros.
  Tensor(DType dtype, Shape shape, Format format = Format::Bfyx);
  /// A view of `storage`, which may be the caller's own memory. Pitches and offset count elements.
  Tensor(DType dtype, Shape shape, Shape pitches, std::int64_t offset, std::shared_ptr<std::byte> storage);
  /// A view of dense memory.
  Tensor(DType dtype, const Shape& shape, Format format, std::shared_ptr<std::byte> storage);

  /// A copy of `values`, which are in logical order.
  template <class T>
  static Tensor of(Shape shape, const std::vector<T>& values) {
    Tensor tensor{dtype_of<T>(), std::move(shape)};
    tensor.require_size(values.size());
    std::copy(values.begin(), values.end(), tensor.values<T>().begin());
    return tensor;
  }

  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  const Shape& pitches() const { return pitches_; }
  std::int64_t offset() const { return offset_; }
  std::int64_t size() const { return size_; }
  std::size_t byte_size() const { return static_cast<std::size_t>(size_) * size_of(dtype_); }

  /// The first element.
  std::byte* data() const { return storage_.get() + offset_ * static_cast<std::int64_t>(size_of(dtype_)); }

  /// All elements. Throws unless the tensor holds T and is dense in bfyx.
  template <class T>
  std::span<T> values() const {
    require_plain(dtype_of<T>());
    return {reinterpret_cast<T*>(data()), static_cast<std::size_t>(size_)};
  }

  /// One element, by its position in logical order, converted from or to any type.
  /// Reals saturate when they become integers, and integers wrap.
  double real(std::int64_t position) const;
  std::int64_t integer(std::int64_t position) const;
  void set_real(std::int64_t position, double value);
  void set_integer(std::int64_t position, std::int64_t value);

  bool is_dense(Format format = Format::Bfyx) const;
  /// Dense in the given format or type: this tensor if it is so already, else a copy.
  Tensor in_format(Format format) const;
  Tensor cast(DType dtype) const;
  /// A dense copy with memory of its own.
  Tensor clone(Format format = Format::Bfyx) const;
  /// Takes the elements of a tensor that has the same type and shape.
  void copy_from(const Tensor& source);
  /// A view of `count` entries of one axis.
  Tensor cropped(int axis, std::int64_t start, std::int64_t count) const;
  /// The same elements in logical order under another shape.
  Tensor reshaped(const Shape& shape) const;

 private:
  std::int64_t distance_to(std::int64_t position) const;
  void require_size(std::size_t count) const;
  void require_plain(DType dtype) const;

  DType dtype_ = DType::F32;
  Shape shape_{0};
  Shape pitches_{1};
  std::int64_t offset_ = 0;
  std::int64_t size_ = 0;
  bool row_major_ = true;
  std::shared_ptr<std::byte> storage_;
};

}  // namespace CLARINET_API clarinet
