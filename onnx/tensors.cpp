#include "onnx/model_file.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstring>

#include "base/fail.hpp"

namespace clarinet::importer {
namespace fs = std::filesystem;
namespace {

using onnx::TensorProto;

bool is_inside(const fs::path& file, const fs::path& folder) {
  return std::ranges::mismatch(folder, file).in1 == folder.end();
}

std::size_t to_size(const std::string& text) {
  std::size_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  require(error == std::errc{} && *end == '\0', "found the offset or length '{}', expected a number", text);
  return number;
}

double from_bfloat(std::uint16_t bits) { return std::bit_cast<float>(std::uint32_t{bits} << 16); }

/// Numbers of 4 bits, the lower of a byte first, become 8 bits.
Tensor from_narrow(int type, const Shape& shape, std::string_view bytes) {
  const std::int64_t wanted = type == float8_e4m3 ? element_count(shape) : (element_count(shape) + 1) / 2;
  require(std::ssize(bytes) == wanted, "found {} bytes, expected {} for the shape {}", bytes.size(), wanted,
          to_string(shape));
  Tensor tensor{type == int4 ? DType::I8 : type == uint4 ? DType::U8 : DType::F8, shape};
  for (std::int64_t i = 0; i < tensor.size(); ++i) {
    if (type == float8_e4m3) {
      tensor.data()[i] = static_cast<std::byte>(bytes[i]);
    } else {
      const int nibble = bytes[i / 2] >> i % 2 * 4 & 15;
      tensor.data()[i] = static_cast<std::byte>(type == int4 ? (nibble ^ 8) - 8 : nibble);
    }
  }
  return tensor;
}

Tensor from_bytes(int type, const Shape& shape, const Bytes& bytes) {
  if (is_narrow(type)) return from_narrow(type, shape, bytes.text());
  const DType dtype = dtype_from_onnx(type);
  const std::size_t element_bytes = type == TensorProto::DOUBLE     ? sizeof(double)
                                    : type == TensorProto::BFLOAT16 ? 2
                                                                    : size_of(dtype);
  const std::int64_t wanted = checked_mul(element_count(shape), static_cast<std::int64_t>(element_bytes));
  require(std::cmp_equal(bytes.size, wanted), "found {} bytes, expected {} for the shape {}", bytes.size,
          wanted, to_string(shape));
  const bool is_native = element_bytes == size_of(dtype);
  if (is_native && reinterpret_cast<std::uintptr_t>(bytes.data.get()) % element_bytes == 0)
    return {dtype, shape, Format::Bfyx, bytes.data};
  Tensor tensor{dtype, shape};
  if (is_native) std::memcpy(tensor.data(), bytes.data.get(), bytes.size);
  for (std::int64_t i = 0; !is_native && i < tensor.size(); ++i) {
    std::uint64_t bits = 0;
    std::memcpy(&bits, bytes.data.get() + i * element_bytes, element_bytes);
    tensor.set_real(i, type == TensorProto::DOUBLE ? std::bit_cast<double>(bits) : from_bfloat(bits));
  }
  return tensor;
}

template <class Field>
Tensor from_field(DType dtype, const Shape& shape, const Field& field) {
  require(field.size() == element_count(shape), "found {} values, expected {} for the shape {}", field.size(),
          element_count(shape), to_string(shape));
  Tensor tensor{dtype, shape};
  for (int i = 0; i < field.size(); ++i) {
    if constexpr (std::is_floating_point_v<typename Field::value_type>) {
      tensor.set_real(i, field[i]);
    } else if (dtype == DType::F32) {
      tensor.set_real(i, from_bfloat(field[i]));
    } else if (dtype == DType::F16) {
      const auto bits = static_cast<std::uint16_t>(field[i]);
      std::memcpy(tensor.data() + i * sizeof(bits), &bits, sizeof(bits));
    } else {
      tensor.set_integer(i, field[i]);
    }
  }
  return tensor;
}

}  // namespace

DType dtype_from_onnx(std::int64_t type) {
  switch (type) {
    case TensorProto::FLOAT:
    case TensorProto::BFLOAT16:
    case TensorProto::DOUBLE: return DType::F32;
    case TensorProto::FLOAT16: return DType::F16;
    case TensorProto::INT64: return DType::I64;
    case TensorProto::INT32: return DType::I32;
    case TensorProto::INT8: return DType::I8;
    case TensorProto::UINT8: return DType::U8;
    case TensorProto::BOOL: return DType::Bool;
    default:
      fail(ErrorKind::Model,
           "found the element type {} {}, expected FLOAT, FLOAT16, BFLOAT16, INT64, INT32, INT8, UINT8 or "
           "BOOL",
           type, TensorProto::DataType_Name(static_cast<int>(type)));
  }
}

Tensor TensorReader::take(TensorProto& proto) {
  const int type = proto.data_type();
  const Shape shape{proto.dims().begin(), proto.dims().end()};
  if (proto.data_location() == TensorProto::EXTERNAL) return from_bytes(type, shape, external_data(proto));
  if (proto.has_raw_data()) {
    const std::shared_ptr<std::string> raw{proto.release_raw_data()};
    return from_bytes(type, shape, {{raw, reinterpret_cast<std::byte*>(raw->data())}, raw->size()});
  }
  if (is_narrow(type))
    return from_narrow(type, shape, std::string(proto.int32_data().begin(), proto.int32_data().end()));
  const DType dtype = dtype_from_onnx(type);
  if (type == TensorProto::DOUBLE) return from_field(dtype, shape, proto.double_data());
  if (type == TensorProto::FLOAT) return from_field(dtype, shape, proto.float_data());
  return dtype == DType::I64 ? from_field(dtype, shape, proto.int64_data())
                             : from_field(dtype, shape, proto.int32_data());
}

Tensor TensorReader::take(onnx::SparseTensorProto& proto) {
  const Tensor values = take(*proto.mutable_values());
  const Tensor indices = take(*proto.mutable_indices());
  const Shape shape{proto.dims().begin(), proto.dims().end()};
  const auto element_bytes = static_cast<std::int64_t>(size_of(values.dtype()));
  require(element_count(shape) < INT32_MAX / element_bytes,
          "found the sparse shape {}, expected one of under 2 GiB", to_string(shape));
  // An index is a place in row-major order, or a row of coordinates.
  const Shape sizes = indices.shape().size() == 2 ? shape : Shape{element_count(shape)};
  require(indices.size() == values.size() * std::ssize(sizes),
          "found sparse indices of {}, expected one for each of {} values", to_string(indices.shape()),
          values.size());
  Tensor dense{values.dtype(), shape};
  for (std::int64_t i = 0, next = 0; i < values.size(); ++i) {
    std::int64_t place = 0;
    for (const std::int64_t size : sizes) {
      const std::int64_t index = indices.integer(next++);
      require(index >= 0 && index < size, "found the sparse index {}, expected 0 to {}", index, size - 1);
      place = place * size + index;
    }
    std::memcpy(dense.data() + place * element_bytes, values.data() + i * element_bytes, element_bytes);
  }
  return dense;
}

Bytes TensorReader::external_data(const TensorProto& proto) {
  std::map<std::string, std::string> entries;
  for (const auto& entry : proto.external_data()) entries[entry.key()] = entry.value();
  const std::string& location = entries["location"];
  require(!model_path_.empty(), "its data is in '{}', expected it inside a model that is given as bytes",
          location);
  if (!files_.contains(location)) {
    const fs::path folder = fs::canonical(fs::absolute(model_path_).parent_path());
    std::error_code error;
    const fs::path file = fs::weakly_canonical(folder / location, error);
    // A download cache links a model and its weights to one other folder, which is then the model's too.
    const bool is_near =
        is_inside(file, folder) || (is_inside((folder / location).lexically_normal(), folder) &&
                                    is_inside(file, fs::canonical(model_path_).parent_path()));
    require(!error && is_near, "its data is in '{}', expected a file inside the model's folder", location);
    if (on_file_) on_file_(file);
    files_[location] = with_context(file.string(), [&] { return read_file(file); });
  }
  const Bytes& file = files_[location];
  const std::size_t offset = entries.contains("offset") ? to_size(entries["offset"]) : 0;
  const std::size_t available = file.size - std::min(offset, file.size);
  const std::size_t length = entries.contains("length") ? to_size(entries["length"]) : available;
  require(offset <= file.size && length <= available, "'{}' has {} bytes, expected {} from offset {}",
          location, file.size, length, offset);
  return {file.share(file.data.get() + offset), length};
}

}  // namespace clarinet::importer
