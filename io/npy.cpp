#include "io/npy.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstring>

#include "base/fail.hpp"
#include "base/text.hpp"
#include "clarinet/io.hpp"

namespace clarinet {
namespace {

static_assert(std::endian::native == std::endian::little, "model files and .npy output are little-endian");

constexpr std::string_view magic{"\x93NUMPY"};

constexpr std::array<std::pair<std::string_view, DType>, 7> type_codes{{{"f4", DType::F32},
                                                                        {"f2", DType::F16},
                                                                        {"i8", DType::I64},
                                                                        {"i4", DType::I32},
                                                                        {"i1", DType::I8},
                                                                        {"u1", DType::U8},
                                                                        {"b1", DType::Bool}}};

template <class... Args>
void expect(bool holds, fmt::format_string<Args...> message, Args&&... args) {
  if (!holds) fail(ErrorKind::File, message, std::forward<Args>(args)...);
}

struct Header {
  /// Such as "f4".
  std::string code;
  bool big_endian = false;
  bool fortran_order = false;
  Shape shape;
  std::size_t data_start = 0;
};

/// The text after `key` and its colon, up to the end of the header.
std::string_view value_of(std::string_view header, std::string_view key) {
  const std::size_t start =
      header.find_first_not_of("'\": ", std::min(header.find(key), header.size()) + key.size());
  expect(start != std::string_view::npos, "the header has no '{}', expected a .npy file", key);
  return header.substr(start);
}

Header read_header(std::string_view file) {
  constexpr std::size_t longest_start = 12;
  expect(file.size() >= longest_start && file.starts_with(magic), "found the start {}, expected a .npy file",
         quoted_bytes(file.substr(0, magic.size())));
  const int version = static_cast<unsigned char>(file[magic.size()]);
  expect(version >= 1 && version <= 3, "found .npy version {}, expected 1 to 3", version);
  const std::size_t length_bytes = version == 1 ? 2 : 4;
  std::uint32_t length = 0;
  std::memcpy(&length, &file[magic.size() + 2], length_bytes);
  const std::string_view text = file.substr(magic.size() + 2 + length_bytes, length);

  const std::string_view type = value_of(text, "descr");
  Header header{.code = std::string{type.substr(1, type.find_first_of("'\"") - 1)},
                .big_endian = type.starts_with('>'),
                .fortran_order = value_of(text, "fortran_order").starts_with("True"),
                .data_start = magic.size() + 2 + length_bytes + text.size()};
  std::string_view sizes = value_of(text, "shape");
  sizes = sizes.substr(0, sizes.find(')'));
  while (sizes.find_first_not_of("(, L") != std::string_view::npos) {
    sizes.remove_prefix(sizes.find_first_not_of("(, L"));
    const auto [end, error] = std::from_chars(sizes.begin(), sizes.end(), header.shape.emplace_back());
    expect(error == std::errc{}, "found the size {} in the header, expected a number",
           quoted_bytes(sizes.substr(0, 24)));
    sizes = {end, sizes.end()};
  }
  expect(header.shape.size() <= max_rank && element_count(header.shape) <= most_elements,
         "found the shape {}, expected at most {} axes and {} elements", to_string(header.shape), max_rank,
         most_elements);
  return header;
}

/// For the types that a tensor cannot hold.
template <class From, class To>
Tensor converted(const Shape& shape, std::string_view data) {
  Tensor tensor{dtype_of<To>(), shape};
  const std::span<To> values = tensor.values<To>();
  for (std::size_t i = 0; i < values.size(); ++i) {
    From value{};
    std::memcpy(&value, &data[i * sizeof(From)], sizeof(From));
    values[i] = static_cast<To>(value);
    expect(std::isinf(values[i]) == std::isinf(value), "found the value {}, expected one that f32 holds",
           value);
  }
  return tensor;
}

Tensor read_values(const Header& header, const Shape& shape, std::string_view data) {
  if (header.code == "f8") return converted<double, float>(shape, data);
  if (header.code == "i2") return converted<std::int16_t, std::int32_t>(shape, data);
  if (header.code == "u2") return converted<std::uint16_t, std::int32_t>(shape, data);
  if (header.code == "u4") return converted<std::uint32_t, std::int64_t>(shape, data);
  const auto* known = std::ranges::find(type_codes, header.code, &std::pair<std::string_view, DType>::first);
  expect(known != type_codes.end(), "found the element type {}, expected floats, signed integers or bools",
         quoted_bytes(header.code));
  Tensor tensor{known->second, shape};
  std::copy_n(reinterpret_cast<const std::byte*>(data.data()), data.size(), tensor.data());
  return tensor;
}

}  // namespace

void check_npy_start(const Bytes& start) { read_header(start.text()); }

Tensor parse_npy(const Bytes& file) {
  const Header header = read_header(file.text());
  const std::int64_t element_bytes = header.code.size() == 2 ? header.code[1] - '0' : 0;
  expect(element_bytes >= 1 && element_bytes <= 8, "found the element type {}, expected numbers",
         quoted_bytes(header.code));
  const std::string_view data = file.text().substr(header.data_start);
  const std::int64_t wanted = checked_mul(element_count(header.shape), element_bytes);
  expect(std::ssize(data) == wanted, "found {} bytes of data, expected {} for the shape {}{}", data.size(),
         wanted, to_string(header.shape),
         std::ssize(data) < wanted ? ": it is cut short, so save or copy it again" : "");
  for (std::size_t i = header.data_start; header.big_endian && i < file.size; i += element_bytes) {
    std::reverse(file.data.get() + i, file.data.get() + i + element_bytes);
  }
  if (!header.fortran_order) return read_values(header, header.shape, data);
  const auto reversed =
      std::make_shared<Tensor>(read_values(header, {header.shape.rbegin(), header.shape.rend()}, data));
  return {reversed->dtype(),
          header.shape,
          {reversed->pitches().rbegin(), reversed->pitches().rend()},
          0,
          {reversed, reversed->data()}};
}

Tensor load_npy(const std::filesystem::path& path) {
  return with_context(path.string(), [&] {
    check_npy_start(read_start(path, npy_start_bytes));
    return parse_npy(read_file(path, most_npy_bytes));
  });
}

std::string to_npy(const Tensor& tensor) {
  constexpr std::size_t alignment = 64;
  const auto* known =
      std::ranges::find(type_codes, tensor.dtype(), &std::pair<std::string_view, DType>::second);
  expect(known != type_codes.end(), "found a tensor of {}, expected a type of NumPy's",
         to_string(tensor.dtype()));
  std::string header = fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}{}), }}",
                                   size_of(tensor.dtype()) == 1 ? '|' : '<', known->first,
                                   fmt::join(tensor.shape(), ", "), tensor.shape().size() == 1 ? "," : "");
  header.append(alignment - 1 - (magic.size() + 4 + header.size()) % alignment, ' ').push_back('\n');
  std::string file{magic};
  file.append({1, 0, static_cast<char>(header.size() % 256), static_cast<char>(header.size() / 256)})
      .append(header);
  const Tensor dense = tensor.in_format(Format::Bfyx);
  return file.append(reinterpret_cast<const char*>(dense.data()), dense.byte_size());
}

}  // namespace clarinet
