#include <stb_image_write.h>

#include <nlohmann/json.hpp>

#include "clarinet/io.hpp"
#include "tests/harness/commands.hpp"
#include "tests/harness/models.hpp"
#include "tests/harness/onnx_models.hpp"

namespace clarinet::tests {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;

/// Names an image's strongest colour.
std::string colour_classifier() {
  using namespace onnx_text;
  return model(13, input("image", {"n", 3, "h", "w"}) + node("GlobalAveragePool", "image", "mean") +
                       node("Flatten", "mean", "y"));
}

TEST_CASE("a photo alone gives named classes, through the command and the example") {
  const TemporaryFolder folder;
  folder.write("colours.onnx", colour_classifier());
  folder.write("classes.txt", "\xEF\xBB\xBFred\r\ngr\xC3\xBCn\r\nblue\r\n\r\n");
  const std::array<std::uint8_t, 6> pixels{10, 250, 30, 20, 240, 90};
  stbi_write_png((folder / "a photo.PNG").c_str(), 2, 1, 3, pixels.data(), 0);
  REQUIRE(run_in(folder,
                 "import_onnx --size 8x6 --mean 0.5,0.5,0.5 --std 0.1 colours.onnx colours.clnet --classes "
                 "classes.txt")
              .status == 0);
  check_mentions(run_in(folder, "run_model -i 'a photo.PNG' colours.clnet").output,
                 {"99.9%  gr\xC3\xBCn (1)"});
  check_mentions(run_in(folder, "classify colours.clnet 'a photo.PNG'").output, {"99.9%  gr\xC3\xBCn\n"});
  check_mentions(run_in(folder, "run_model colours.onnx -i 'image=a photo.PNG'").output, {"y: f32 [1,3]"});
  folder.write("short.txt", "red\nblue\n");
  check_mentions(run_in(folder, "import_onnx colours.onnx b.clnet --classes short.txt").errors,
                 {"short.txt", "found 2", "the 3"});
  CHECK_FALSE(fs::exists(folder / "b.clnet"));
}

TEST_CASE("run_model writes outputs and a report, and builds nothing at a second start or a new size") {
  const TemporaryFolder folder;
  const Model model = branching_network();
  model.save(folder / "net.clnet");
  const Tensor x = seeded({2, 3, 19, 23});
  folder.write("x.npy", to_npy(x));
  const auto report_of = [&](const std::string& arguments) {
    REQUIRE(
        run_in(folder, "run_model net.clnet --cache-dir cache --report report.json " + arguments).errors ==
        "");
    return json::parse(contents_of(folder / "report.json"));
  };
  const json first = report_of("-i x.npy -o out");
  check_close(load_npy(folder / "out/map.npy"), reference_outputs(model, {{"x", x}}).at("map"), 1e-4);
  CHECK(first.at("programs_built") > 0);
  CHECK(first.at("launches") > 10);
  CHECK(first.at("host_waits") == 0);
  CHECK(first.at("device_bytes") > first.at("activation_bytes"));
  CHECK(report_of("-i x.npy").at("programs_built") == 0);
  const json larger = report_of("--shape x=5x3x131x200 --bench");
  CHECK(larger.at("programs_built") == 0);
  CHECK(larger.at("latency_ms").at("median") > 0);
}

TEST_CASE("names stay text in file names, JSON and Graphviz") {
  const TemporaryFolder folder;
  Builder builder;
  const std::string odd = "a\"];\\N & b";
  const Value y = builder.add(Function::Neg, {builder.input("x=1", DType::F32, {2})}, odd);
  for (const char* name : {"../x", "..%2Fx"}) builder.output(name, y);
  builder.build().save(folder / "m.json");
  REQUIRE(run_in(folder, "run_model m.json --shape x=1=2 -o out").status == 0);
  CHECK(fs::exists(folder / "out/..%2Fx.npy"));
  CHECK(fs::exists(folder / "out/..%252Fx.npy"));
  const json nodes = json::parse(run_in(folder, "run_model m.json --describe --graphviz m.dot").output);
  CHECK(nodes.at(0).at("name") == odd);
  CHECK(nodes.at(0).at("attributes").at("function") == "Neg");
  CHECK(nodes.at(0).at("kernel") == "copy");
  check_mentions(contents_of(folder / "m.dot"), {"a&#34;];\\\\N &#38; b", "0 -> 1"});
}

TEST_CASE("a fault gives status 1, one message and no file") {
  const TemporaryFolder folder;
  const Model model = branching_network();
  model.save(folder / "net.clnet");
  folder.write("cut.clnet", contents_of(folder / "net.clnet").substr(0, 3000));
  folder.write("foreign.clnet", colour_classifier());
  folder.write("bytes.npy", to_npy(seeded({1, 3, 8, 8}, DType::U8)));
  folder.write("huge.npy", to_npy(seeded({1, 3, 8, 8}, DType::F32, 0, 1e6)));
  fs::create_directory(folder / "no_drivers");
  const auto check_fault = [&](const std::string& command, std::initializer_list<std::string> pieces) {
    const Finished finished = run_in(folder, command + " -o out");
    CHECK(finished.status == 1);
    CHECK(std::ranges::count(finished.errors, '\n') == 1);
    check_mentions(finished.errors, pieces);
    CHECK((!fs::exists(folder / "out") || fs::is_empty(folder / "out")));
  };
  check_fault("run_model absent.clnet", {"absent.clnet", "No such file"});
  check_fault("run_model cut.clnet", {"cut.clnet", "damaged"});
  check_fault("run_model foreign.clnet", {"foreign.clnet", "not a clarinet model", "CLNT"});
  check_fault("run_model net.clnet", {"input 'x' is missing"});
  check_fault("run_model net.clnet -i image=bytes.npy", {"'image'", "expected 'x'"});
  check_fault("run_model net.clnet -i bytes.npy", {"bytes.npy", "holds u8", "expected f32"});
  check_fault("run_model net.clnet --shape 1x4x8x8", {"[1,4,8,8]", "expected [batch,3,height,width]"});
  const Finished widened = run_in(folder, "run_model net.clnet -i huge.npy --precision f16");
  CHECK(widened.status == 0);
  check_mentions(widened.errors, {"run_model: node '", "overflows half, so it runs in f32"});
  check_fault("run_model net.clnet --shape 1x3x8x8 --device abacus", {"no device 'abacus'"});
  check_fault("OCL_ICD_FILENAMES= OCL_ICD_VENDORS=$PWD/no_drivers run_model net.clnet --shape 1x3x8x8",
              {"no OpenCL device"});
  check_fault("run_model net.clnet --shape 1x3x8x8 --report no/folder/r.json",
              {"no/folder/r.json", "cannot write"});
}

TEST_CASE("bad usage gives status 2") {
  const TemporaryFolder folder;
  for (const char* command :
       {"run_model", "run_model m.clnet --precision f8", "run_model m.clnet --shape x=1xx2",
        "run_model m.clnet --unknown", "import_onnx a.onnx"}) {
    CHECK_MESSAGE(run_in(folder, command).status == 2, command);
  }
  CHECK(run_in(folder, "run_model --help").status == 0);
  check_mentions(run_in(folder, "run_model --list-devices").output, {"0: ", device().name()});
}

}  // namespace
}  // namespace clarinet::tests
