#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <random>

#include "base/image_input.hpp"
#include "tools/run_model/run_model.hpp"

namespace clarinet::tools {
namespace {

struct Assignment {
  const TensorInfo* input = nullptr;
  std::string value;
};

/// Splits NAME=VALUE. Names and paths may both hold '=', so the model's names decide.
Assignment split(const std::string& text, const std::vector<TensorInfo>& declared) {
  Assignment found;
  std::vector<std::string_view> names;
  for (const TensorInfo& input : declared) {
    names.emplace_back(input.name);
    if (text.starts_with(input.name + "=") &&
        (found.input == nullptr || input.name.size() > found.input->name.size())) {
      found = {&input, text.substr(input.name.size() + 1)};
    }
  }
  if (found.input != nullptr) return found;
  std::error_code ignored;
  const std::size_t equals = text.find('=');
  if (equals != std::string::npos && !std::filesystem::exists(text, ignored)) {
    fail(ErrorKind::Input, "found an input called '{}', expected '{}'", text.substr(0, equals),
         fmt::join(names, "', '"));
  }
  if (declared.size() != 1) {
    fail(ErrorKind::Input, "found '{}' with no name, expected NAME= before it, one of '{}'", text,
         fmt::join(names, "', '"));
  }
  return {declared.data(), text};
}

/// Floats from 0 to 1, bytes over their whole range, and other integers 0 or 1, which suits most indices.
Tensor random_tensor(const TensorInfo& input, const Shape& shape, std::mt19937& random) {
  if (element_count(shape) > most_elements) {
    fail(ErrorKind::Input, "input '{}' has the shape {}, expected under 2^31 elements", input.name,
         to_string(shape));
  }
  Tensor tensor{input.dtype, shape};
  const double range = input.dtype == DType::U8 ? 256 : 2;
  for (std::int64_t i = 0; i < tensor.size(); ++i) {
    const double fraction = std::ldexp(random() >> 8, -24);
    tensor.set_real(i, is_float(input.dtype) ? fraction : std::floor(range * fraction));
  }
  return tensor;
}

bool is_array_file(const std::string& path) {
  return std::ranges::contains(std::array{".npy", ".npz", ".pb"}, extension_of(path));
}

/// With no name before it, a .npz file serves every input.
bool serves_all(const std::string& text) {
  std::error_code ignored;
  return extension_of(text) == ".npz" && std::filesystem::exists(text, ignored);
}

Tensor load(const std::string& path, const TensorInfo& input) {
  if (extension_of(path) != ".pb") return load_input(path, input);
  const Tensor tensor = load_onnx_tensor(path);
  return with_context(path, [&] { return as_input(tensor, input); });
}

}  // namespace

std::optional<Shape> parse_shape(std::string_view text) {
  Shape shape;
  for (std::size_t start = 0; !text.empty() && start <= text.size();) {
    const std::string_view number = text.substr(start, text.find('x', start) - start);
    const auto [end, error] = std::from_chars(number.begin(), number.end(), shape.emplace_back());
    if (error != std::errc{} || end != number.end() || shape.back() < 0) return std::nullopt;
    start += number.size() + 1;
  }
  return shape;
}

std::vector<std::string> names_fed(const Arguments& arguments) {
  std::vector<std::string> names;
  for (const auto* texts : {&arguments.inputs, &arguments.shapes}) {
    for (const std::string& text : *texts) {
      if (serves_all(text)) std::ranges::copy(names_in_npz(text), std::back_inserter(names));
      for (std::size_t end = text.find('='); end != std::string::npos; end = text.find('=', end + 1))
        names.push_back(text.substr(0, end));
    }
  }
  return names;
}

std::vector<std::string> input_paths(const Arguments& arguments, const std::vector<TensorInfo>& declared) {
  std::vector<std::string> paths = arguments.inputs;
  for (std::string& text : paths) text = serves_all(text) ? text : split(text, declared).value;
  return paths;
}

std::optional<PhotoSource> take_photo(Arguments& arguments, const Model& model) {
  std::vector<TensorInfo> fed = model.inputs();
  if (fed.size() > 1) std::erase_if(fed, follows_from_image);
  for (auto text = arguments.inputs.begin(); text != arguments.inputs.end(); ++text) {
    std::error_code ignored;
    const bool is_folder = std::filesystem::is_directory(text->substr(text->find('=') + 1), ignored) ||
                           std::filesystem::is_directory(*text, ignored);
    if (is_array_file(*text) && !is_folder) continue;
    const auto [input, path] = split(*text, fed);
    with_context(path, [&, &info = *input] { ImageInput{info}; });
    if (is_folder && fed.size() > 1)
      fail(ErrorKind::Input, "{}: found a folder, expected a model of one input for it", path);
    PhotoSource source{input->name, path, is_folder};
    arguments.inputs.erase(text);
    return source;
  }
  return std::nullopt;
}

TensorMap gather_inputs(const Arguments& arguments, const std::vector<TensorInfo>& declared) {
  TensorMap tensors;
  const auto add = [&](const TensorInfo& input, const Tensor& tensor) {
    if (!tensors.try_emplace(input.name, tensor).second) {
      fail(ErrorKind::Input, "input '{}' is given twice, expected once", input.name);
    }
  };
  for (const std::string& text : arguments.inputs) {
    if (serves_all(text)) {
      for (const TensorInfo& input : declared) add(input, load(text, input));
      continue;
    }
    const auto [input, path] = split(text, declared);
    add(*input, load(path, *input));
  }
  std::mt19937 random{1};
  for (const std::string& text : arguments.shapes) {
    const auto [input, sizes] = split(text, declared);
    add(*input, random_tensor(*input, parse_shape(sizes).value_or(Shape{}), random));
  }
  for (const TensorInfo& input : declared) {
    if (tensors.contains(input.name)) continue;
    Shape shape;
    for (const Axis& axis : input.shape) {
      if (axis.name.empty()) shape.push_back(axis.size);
    }
    if (!arguments.bench || shape.size() < input.shape.size()) {
      fail(ErrorKind::Input, "input '{}' is missing, expected {} {} from -i {}=FILE or --shape", input.name,
           to_string(input.dtype), to_string(input.shape), input.name);
    }
    add(input, random_tensor(input, shape, random));
  }
  return tensors;
}

}  // namespace clarinet::tools
