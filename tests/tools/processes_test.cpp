// Processes that share a cache and a device, and ones that are killed.
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>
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
  check_mentions(run_in(folder, "ulimit -f 2; import_onnx net.onnx net.clnet").errors,
                 {"net.clnet", "cannot write"});
  CHECK(contents_of(folder / "net.clnet") == "old");
  // Where a program leaves the signal alone, passing this limit on a file's size kills it in mid-write.
  if (fork() == 0) {
    const rlimit none{0, 0};
    const rlimit small{1000, 1000};
    setrlimit(RLIMIT_CORE, &none);
    setrlimit(RLIMIT_FSIZE, &small);
    folder.write("net.clnet", std::string(2000, 'x'));
    _exit(0);
  }
  int status = 0;
  wait(&status);
  CHECK(WIFSIGNALED(status));
  CHECK(contents_of(folder / "net.clnet") == "old");
  CHECK(run_in(folder, "import_onnx net.onnx net.clnet").status == 0);
  CHECK(Model::load(folder / "net.clnet").inputs().size() == 1);
}

}  // namespace
}  // namespace clarinet::tests
