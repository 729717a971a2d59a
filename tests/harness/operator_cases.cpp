#include "tests/harness/operator_cases.hpp"

namespace clarinet::tests {
namespace {

struct Storage {
  Format input;
  Format output;
  bool cropped = false;
};

constexpr std::array<Storage, 6> storages{{{Format::Byxf, Format::Byxf},
                                           {Format::Bfyx, Format::Bfyx},
                                           {Format::Yxfb, Format::Yxfb},
                                           {Format::Fyxb, Format::Fyxb},
                                           {Format::Byxf, Format::Bfyx, true},
                                           {Format::Bfyx, Format::Byxf, true}}};

Format if_rank_4(Format format, std::size_t rank) { return rank == 4 ? format : Format::Bfyx; }

/// A model of one node, with its inputs.
struct Fixture {
  Builder builder;
  TensorMap inputs;

  Fixture(const Case& node, DType dtype, const Storage& storage) {
    std::vector<Value> operands;
    for (const auto& [given, is_constant, follows_type, is_absent] : node.operands) {
      const auto seed = static_cast<unsigned>(operands.size());
      const Tensor tensor = !follows_type     ? given
                            : is_float(dtype) ? given.cast(dtype)
                                              : seeded(given.shape(), dtype, seed);
      operands.push_back(is_absent     ? Value{}
                         : is_constant ? builder.constant(tensor)
                                       : feed(tensor, storage));
    }
    const std::vector<Value> results = builder.add_node(node.op, operands, "tested");
    for (std::size_t i = 1; i < results.size(); ++i) builder.output(fmt::format("y{}", i), results[i]);
    Value result = results[0];
    const TensorInfo info = builder.info(result);
    if (node.fuses && is_float(info.dtype)) {
      Shape shape;
      for (const Axis& axis : info.shape) shape.push_back(axis.size);
      result =
          builder.add(Function::Relu,
                      {builder.add(Function::Add, {result, feed(seeded(shape, info.dtype, 5), storage)})});
    }
    builder.output("y", result, if_rank_4(storage.output, info.shape.size()));
  }

  Value feed(const Tensor& tensor, const Storage& storage) {
    const std::string name = fmt::format("x{}", inputs.size());
    const bool cropped = storage.cropped && !tensor.shape().empty();
    inputs[name] = cropped ? with_border(tensor) : tensor;
    const Shape& shape = inputs[name].shape();
    Value input = builder.input(name, tensor.dtype(), {shape.begin(), shape.end()},
                                if_rank_4(storage.input, shape.size()));
    if (!cropped) return input;
    return builder.add(SliceDef{}, {input, builder.integers(Shape(shape.size(), 1)),
                                    builder.integers(Shape(shape.size(), -1))});
  }

  /// The border holds values that would spoil any result which read them.
  static Tensor with_border(const Tensor& tensor) {
    Shape shape = tensor.shape();
    for (std::int64_t& size : shape) size += 2;
    Tensor whole{tensor.dtype(), shape};
    std::fill_n(whole.data(), whole.byte_size(),
                tensor.dtype() == DType::Bool ? std::byte{1} : std::byte{0xFF});
    Tensor inside = whole;
    for (int axis = 0; axis < std::ssize(shape); ++axis)
      inside = inside.cropped(axis, 1, tensor.shape()[axis]);
    for (std::int64_t i = 0; i < tensor.size(); ++i) {
      if (is_float(tensor.dtype())) {
        inside.set_real(i, tensor.real(i));
      } else {
        inside.set_integer(i, tensor.integer(i));
      }
    }
    return whole;
  }
};

struct Choice {
  std::string family;
  /// Of the variants' names.
  std::string prefix;

  explicit Choice(const std::string& kernel)
      : family{kernel.substr(0, kernel.find('/'))},
        prefix{kernel.substr(std::min(family.size() + 1, kernel.size()))} {}

  runtime::Settings settings() const { return {.preferred_family = family}; }

  std::vector<std::string> variants(const Model& model) const {
    std::vector<std::string> names = variants_for(model, "tested", settings());
    std::erase_if(names, [&](const std::string& name) { return !name.starts_with(prefix); });
    REQUIRE((prefix.empty() || !names.empty()));
    return names;
  }
};

/// Takes the variants that fit in rotation. Gives how many there are.
std::size_t check_one(const Choice& choice, std::size_t variant, const Case& node, DType dtype,
                      const Storage& storage) {
  const Fixture fixture{node, dtype, storage};
  const Model model = fixture.builder.build();
  const std::vector<std::string> variants = choice.variants(model);
  Trial trial{.settings = choice.settings(),
              .tolerance = dtype == DType::F16  ? 4e-3
                           : dtype == DType::F8 ? 1e-3
                                                : 1e-4};
  const std::string name =
      variants.empty() ? "" : trial.settings.forced_variants["tested"] = variants[variant % variants.size()];
  INFO(fmt::format("{}: {} {}, {}{} to {}", node.why, name, to_string(dtype),
                   storage.cropped ? "cropped " : "", to_string(storage.input), to_string(storage.output)));
  const std::vector<NodeDescription> nodes =
      check_against_reference(model, {fixture.inputs}, trial).describe();
  // Any reorder before it has its name too.
  const auto tested = std::ranges::find(nodes.rbegin(), nodes.rend(), "tested", &NodeDescription::name);
  REQUIRE(tested != nodes.rend());
  CHECK(tested->kernel == choice.family);
  return variants.size();
}

}  // namespace

bool sweeps() { return setting("SWEEP", device().is_gpu() ? 1 : 0) != 0; }

void check_kernel(const std::string& kernel, const std::vector<DType>& types,
                  const std::vector<Case>& cases) {
  const Choice choice{kernel};
  const bool takes_all = sweeps();
  for (std::size_t type = 0; type < types.size(); ++type) {
    const std::size_t variants = check_one(choice, 0, cases[0], types[type], storages[0]);
    const auto is_due = [&](std::size_t number) { return takes_all || number % types.size() == type; };
    for (std::size_t storage = 1; storage < storages.size(); ++storage) {
      if (is_due(storage)) check_one(choice, 0, cases[0], types[type], storages[storage]);
    }
    for (std::size_t variant = 1; variant < variants; ++variant) {
      if (is_due(variant)) check_one(choice, variant, cases[0], types[type], storages[0]);
    }
  }
  for (std::size_t i = 1; i < cases.size(); ++i) {
    // NHWC is what tuned kernels run on, so every case has it.
    check_one(choice, 2 * i, cases[i], types[i % types.size()], storages[0]);
    if (takes_all || i % 2 == 1)
      check_one(choice, 2 * i + 1, cases[i], types[(i + 1) % types.size()],
                storages[1 + i % (storages.size() - 1)]);
  }
}

std::vector<double> reference_of(const Case& node) {
  const Fixture fixture{node, DType::F32, storages[1]};
  return numbers_of(reference_outputs(fixture.builder.build(), fixture.inputs).at("y"));
}

}  // namespace clarinet::tests
