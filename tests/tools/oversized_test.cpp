// Input past each limit that docs/reliability.md states.
#include <onnx/onnx_pb.h>

#include "clarinet/io.hpp"
#include "clarinet/onnx.hpp"
#include "tests/harness/onnx_models.hpp"

namespace clarinet::tests {
namespace {

using namespace std::string_literals;

TEST_CASE("a model with too many nodes is refused in each format") {
  constexpr int nodes = 500'001;
  const TemporaryFolder folder;
  onnx::ModelProto proto;
  for (int i = 0; i < nodes; ++i) proto.mutable_graph()->add_node();
  check_mentions(error_of([&] { import_onnx(folder.write("a.onnx", proto.SerializeAsString())); }),
                 {"a.onnx", "at most 500000"});

  const std::string list_of_nodes =
      fmt::format("{}", fmt::join(std::vector<std::string_view>(nodes, "{op_type: Neg}"), ","));
  check_mentions(error_of([&] { Model::from_json("{graphs: [{nodes: [" + list_of_nodes + "]}]}"); }),
                 {"at most 500000"});

  flatbuffers::FlatBufferBuilder out;
  std::vector<flatbuffers::Offset<Node>> list(nodes);
  for (auto& node : list) node = CreateNode(out);
  FinishModelBuffer(
      out,
      CreateModel(out, 1, out.CreateVector(std::vector{CreateGraph(out, 0, 0, 0, out.CreateVector(list))})));
  check_mentions(
      error_of([&] { Model::from_bytes(std::as_bytes(std::span{out.GetBufferPointer(), out.GetSize()})); }),
      {"at most 500000"});
}

TEST_CASE("ONNX subgraphs may nest 32 deep and no deeper") {
  using namespace onnx_text;
  const TemporaryFolder folder;
  const auto nested = [&](int depth) {
    const auto branch = [](const char* name, const std::string& body, const std::string& result) {
      return fmt::format("attribute {{ name: '{}' type: GRAPH g {{ {} output {{ name: '{}' }} }} }} ", name,
                         body, result);
    };
    const auto result = [&](int level) { return level == 0 ? "y" : fmt::format("y{}", level); };
    std::string graph = node("Neg", "x", result(depth));
    for (int level = depth - 1; level >= 0; --level) {
      graph = node("If", "c", result(level),
                   branch("then_branch", graph, result(level + 1)) +
                       branch("else_branch", node("Abs", "x", "z"), "z"));
    }
    const std::string condition = node("Cast", "x", "c", integer("to", onnx::TensorProto::BOOL));
    return import_onnx(folder.write("a.onnx", model(13, input("x", {1}) + condition + graph)));
  };
  CHECK(reference_outputs(nested(32), {{"x", Tensor::of<float>({1}, {3})}}).at("y").real(0) == -3);
  check_mentions(error_of([&] { nested(33); }), {"a.onnx", "nest 33 deep, expected at most 32"});
}

TEST_CASE("a file, an array or an image that is too large is refused unread") {
  const TemporaryFolder folder;
  // The files have holes, so they take no room.
  const auto stretched = [&](const std::string& name, const std::string& start, std::uintmax_t size) {
    std::filesystem::path file = folder.write(name, start);
    std::filesystem::resize_file(file, size);
    return file;
  };
  constexpr std::uintmax_t huge = std::uintmax_t{3} << 30;
  check_mentions(error_of([&] { Model::load(stretched("a.clnet", "", huge)); }),
                 {"a.clnet", "3221225472 bytes"});
  check_mentions(error_of([&] { import_onnx(stretched("a.onnx", "", huge)); }),
                 {"a.onnx", "3221225472 bytes"});
  const auto npy = [](const std::string& shape) {
    return "\x93NUMPY\1\0\x76\0"s +
           fmt::format("{:118}", "{'descr': '|u1', 'fortran_order': False, 'shape': " + shape + "}");
  };
  check_mentions(error_of([&] { load_npy(stretched("a.npy", npy("(3221225472,)"), huge + 128)); }),
                 {"a.npy", "[3221225472]", "elements"});
  check_mentions(error_of([&] { load_npy(stretched("a.npy", npy("(1,1,1,1,1,1,1,1,1)"), 129)); }),
                 {"at most 8 axes"});
  check_mentions(error_of([&] { load_npy(stretched("a.npy", npy("(4294967296,4294967296)"), 129)); }),
                 {"overflows"});
  std::string png = to_png({DType::U8, {1, 1, 3}});
  png.replace(16, 8, "\0\0\x44\0\0\0\x44\0"s);
  check_mentions(error_of([&] { load_image(folder.write("a.png", png)); }),
                 {"a.png", "17408x17408", "pixels"});
}

}  // namespace
}  // namespace clarinet::tests
