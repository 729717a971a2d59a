// Processes that share a cache and a device, and ones that are killed.
#include "clarinet/io.hpp"
#include "tests/harness/commands.hpp"
#include "tests/harness/models.hpp"
#include "tests/harness/onnx_models.hpp"

namespace clarinet::tests {
namespace {

TEST_CASE("eight processes that fill one cache at once give one process's results") {
  const TemporaryFolder folder;
  Builder b;
  b.output("y", b.add(SoftmaxDef{.axis = 1}, {conv(b, b.input("x", DType::F32, {2, 8, 9, 7}), 16, 3)}));
  b.build().save(folder / "net.clnet");
  folder.write("x.npy", to_npy(seeded({2, 8, 9, 7})));
  const std::string run = "run_model net.clnet -i x.npy --cache-dir cache --report {}.json -o {}";
  const Finished together = run_in(folder, "seq 8 | xargs -P 8 -I{} " + run);
  CHECK(together.errors == "");
  REQUIRE(run_in(folder, "echo alone | xargs -I{} " + run).status == 0);
  check_mentions(contents_of(folder / "alone.json"), {"\"programs_built\": 0"});
  for (int process = 1; process <= 8; ++process)
    CHECK(contents_of(folder / std::to_string(process) / "y.npy") == contents_of(folder / "alone" / "y.npy"));
}

TEST_CASE("a write that is killed, or runs out of room, leaves the old file") {
  using namespace onnx_text;
  const TemporaryFolder folder;
  folder.write("net.onnx",
               model(13, input("x", {2000}) + initialiser("w", seeded({2000})) + node("Add", "x w", "y")));
  folder.write("net.clnet", "old");
  // Passing this limit on a file's size kills a process in mid-write, unless it ignores the signal.
  CHECK(run_in(folder, "ulimit -c 0; ulimit -f 2; import_onnx net.onnx net.clnet; exit $?").status > 128);
  CHECK(contents_of(folder / "net.clnet") == "old");
  check_mentions(run_in(folder, "trap '' XFSZ; ulimit -f 2; import_onnx net.onnx net.clnet").errors,
                 {"net.clnet", "cannot write"});
  CHECK(contents_of(folder / "net.clnet") == "old");
  CHECK(run_in(folder, "import_onnx net.onnx net.clnet").status == 0);
  CHECK(Model::load(folder / "net.clnet").inputs().size() == 1);
}

}  // namespace
}  // namespace clarinet::tests
