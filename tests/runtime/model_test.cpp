#include <bit>
#include <random>

#include "tests/harness/models.hpp"

namespace clarinet::tests {
namespace {

std::string json_model(const std::string& nodes, const std::string& more = "") {
  return R"({"graphs": [{"inputs": [{"name": "x", "shape": [{"size": 1}, {"size": 2}, {"name": "h"}, {"size": 3}]}],
             "outputs": [{"name": "y"}], )" +
         more + R"( "nodes": [)" + nodes + "]}]}";
}

std::string json_node(const std::string& name, const std::string& type, const std::string& op,
                      const std::string& inputs, const std::string& output = "y") {
  return fmt::format(R"({{"name": "{}", "op_type": {}, "op": {{{}}}, "inputs": [{}], "outputs": ["{}"]}})",
                     name, "\"" + type + "\"", op, inputs, output);
}

TEST_CASE("both forms of a model file give the same model") {
  const TemporaryFolder folder;
  const Model model = branching_network();
  const TensorMap inputs{{"x", seeded({1, 3, 9, 8})}};
  for (const char* name : {"a.clnet", "a.json", "b.JSON"}) {
    model.save(folder / name);
    const Model loaded = Model::load(folder / name);
    CHECK(loaded.to_json() == model.to_json());
    CHECK(numbers_of(reference_outputs(loaded, inputs).at("map")) ==
          numbers_of(reference_outputs(model, inputs).at("map")));
  }
  CHECK(to_string(model.inputs()[0].shape) == "[batch,3,height,width]");
  CHECK(to_string(model.outputs()[0].shape) == "[batch,10]");
  CHECK(Model::from_json("\xEF\xBB\xBF" + model.to_json()).to_json() == model.to_json());
}

TEST_CASE("JSON keeps every bit of a float, and any name") {
  using Limits = std::numeric_limits<float>;
  const std::string name = "a \"b\"\\\n/\xC3\xA9";
  for (const float value :
       {1e-7F, -0.0F, 0.1F, Limits::denorm_min(), Limits::max(), -Limits::infinity(), 16777215.0F}) {
    Builder builder;
    builder.output(name, builder.add(ElementwiseDef{.function = Function::LeakyRelu, .alpha = value},
                                     {builder.input("x", DType::F32, {1})}));
    const Model loaded = Model::from_json(builder.build().to_json());
    const float alpha =
        GetModel(loaded.bytes().data())->graphs()->Get(0)->nodes()->Get(0)->op_as_Elementwise()->alpha();
    CHECK(std::bit_cast<std::uint32_t>(alpha) == std::bit_cast<std::uint32_t>(value));
    CHECK(loaded.outputs()[0].name == name);
  }
}

TEST_CASE("nodes may be stored in any order") {
  const Model model = Model::from_json(
      json_model(json_node("second", "Elementwise", R"("function": "Add")", R"("t", "c")") + "," +
                     json_node("first", "Elementwise", R"("function": "Neg")", R"("x")", "t"),
                 R"("constants": [{"name": "c", "values": [10]}],)"));
  const Tensor x = Tensor::of<float>({1, 2, 1, 3}, {1, 2, 3, 4, 5, 6});
  CHECK(numbers_of(reference_outputs(model, {{"x", x}}).at("y")) == std::vector<double>{9, 8, 7, 6, 5, 4});
}

TEST_CASE("a bad model is refused with what was found and what was expected") {
  const auto refusal = [](const std::string& json) { return error_of([&] { Model::from_json(json); }); };
  const auto one_node = [&](const std::string& type, const std::string& op,
                            const std::string& inputs = R"("x")") {
    return refusal(json_model(json_node("n", type, op, inputs),
                              R"("constants": [{"name": "w", "shape": [1,3,1,1], "values": [1,2,3]}],)"));
  };
  check_mentions(one_node("Conv", "", R"("x", "w")"),
                 {"node 'n' (Conv)", "'x' is f32 [1,2,h,3]", "the 3 channels"});
  check_mentions(one_node("Conv", ""), {"node 'n'", "found 1 inputs", "at least 2"});
  check_mentions(one_node("Conv", R"("strides": [0, 1])", R"("x", "w")"), {"node 'n'", "strides holds 0"});
  check_mentions(one_node("Softmax", R"("axis": 4)"), {"node 'n'", "axis 4", "-4 to 3"});
  check_mentions(one_node("Transpose", R"("order": [0, 0, 1, 2])"), {"node 'n'", "[0,0,1,2]"});
  check_mentions(one_node("Pool", R"("window": [2, 5])"), {"node 'n'", "window's 5"});
  check_mentions(one_node("Elementwise", R"("function": "Add")", R"("x", "w")"),
                 {"node 'n'", "[1,2,h,3] and [1,3,1,1]"});
  check_mentions(one_node("Reshape", "", R"("x", "w")"), {"node 'n'", "a vector of integers"});
  check_mentions(one_node("Elementwise", R"("function": 200)"),
                 {"node 'n'", "function has the value 200", "Relu"});
  check_mentions(one_node("Elementwise", R"("function": "Swish")"), {"Swish"});
  check_mentions(one_node("Lstm", ""), {"Lstm"});
  check_mentions(one_node("Softmax", "", R"("z")"), {"node 'n'", "'z'"});
  check_mentions(refusal(json_model(json_node("after", "Softmax", "", R"("a")") + "," +
                                    json_node("loop", "Softmax", "", R"("a")", "a"))),
                 {"node 'loop'", "cycle"});
  check_mentions(refusal(json_model(json_node("n", "Softmax", "", R"("x")", "x"))), {"'x' is defined twice"});
  check_mentions(refusal(json_model(R"({"name": "n", "outputs": ["y"]})")), {"node 'n'", "no operator"});
  check_mentions(refusal(json_model("", R"("constants": [{"name": "y", "shape": [2], "data": [0]}],)")),
                 {"constant 'y'", "found 1 bytes", "expected 8"});
  check_mentions(refusal(R"({"min_reader_version": 99})"), {"format 99", "upgrade"});
  check_mentions(refusal("{}"), {"no graph"});
  CHECK(refusal("") != "");
}

TEST_CASE("an unknown operator in a binary model is refused") {
  const Model model = Model::from_json(json_model(json_node("n", "Softmax", "", R"("x")")));
  std::vector<std::byte> bytes{model.bytes().begin(), model.bytes().end()};
  const auto* node =
      reinterpret_cast<const flatbuffers::Table*>(GetModel(bytes.data())->graphs()->Get(0)->nodes()->Get(0));
  bytes[reinterpret_cast<const std::byte*>(node->GetAddressOf(schema::Node::VT_OP_TYPE)) - bytes.data()] =
      std::byte{250};
  check_mentions(error_of([&] { Model::from_bytes(bytes); }), {"node 'n'", "operator number 250"});
}

TEST_CASE("a shape that is not aligned is refused") {
  const Model model =
      Model::from_json(json_model("", R"("constants": [{"name": "y", "shape": [1, 1], "values": [7]}],)"));
  std::vector<std::byte> bytes{model.bytes().begin(), model.bytes().end()};
  const auto* constant = reinterpret_cast<const flatbuffers::Table*>(
      GetModel(bytes.data())->graphs()->Get(0)->constants()->Get(0));
  // Four bytes on, the first size reads as a length of 1.
  std::byte& offset =
      bytes[reinterpret_cast<const std::byte*>(constant->GetAddressOf(Constant::VT_SHAPE)) - bytes.data()];
  offset = static_cast<std::byte>(std::to_integer<int>(offset) + 4);
  check_mentions(error_of([&] { Model::from_bytes(bytes); }), {"damaged", "multiple of 8"});
}

TEST_CASE("a damaged model gives an error or a valid model, and never a crash") {
  const Model model = branching_network();
  std::mt19937 random{3};
  int refused = 0;
  for (int trial = 0; trial < 2000; ++trial) {
    std::vector<std::byte> bytes{model.bytes().begin(), model.bytes().end()};
    // The graph lies before the weights.
    bytes[random() % 6000] = static_cast<std::byte>(random());
    if (trial % 10 == 0) bytes.resize(random() % bytes.size());
    refused += error_of([&] { prepared(Model::from_bytes(bytes)); }).empty() ? 0 : 1;
  }
  CHECK(refused > 1000);
}

}  // namespace
}  // namespace clarinet::tests
