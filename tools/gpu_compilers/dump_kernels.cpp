// Writes the programs that some models could need on a GPU that is not there, each with its options in
// line 1.
#include <CLI/CLI.hpp>

#include "base/files.hpp"
#include "cl/program_cache.hpp"
#include "clarinet/heads.hpp"
#include "clarinet/onnx.hpp"
#include "runtime/format/contents.hpp"
#include "runtime/plan/chains.hpp"

namespace {

using namespace clarinet;

std::map<std::string, ocl::DeviceInfo> targets() {
  const auto gpu = [](int registers, int units, ocl::Capabilities can) {
    can.simt = can.half_math = true;
    return ocl::DeviceInfo{.can = can,
                           .is_known = false,
                           .compute_units = units,
                           .max_group_size = 256,
                           .item_registers = registers,
                           .local_bytes = 32 << 10,
                           .max_buffer_bytes = std::size_t{1} << 31};
  };
  const auto mesa = [](ocl::DeviceInfo device) {
    device.driver_inlines = true;
    device.later_language = "-cl-std=CL3.0";
    return device;
  };
  ocl::DeviceInfo hopper =
      gpu(256, 132, {.mma_sync = true, .wgmma = true, .chains = true, .dp4a = true, .fill_groups = true});
  hopper.can.divide_exactly = hopper.is_known = true;
  hopper.max_group_size = 1024;
  hopper.local_bytes = 48 << 10;
  return {{"tgllp", gpu(128, 96, {.shuffles = true, .block_reads = true})},
          {"dg2", gpu(128, 512, {.shuffles = true, .block_reads = true, .dpas8 = true})},
          {"bmg", gpu(128, 160, {.shuffles = true, .block_reads = true, .dpas16 = true})},
          {"gfx90c", gpu(256, 8, {})},
          {"gfx1030", gpu(256, 40, {})},
          {"gfx1100", gpu(256, 48, {.wmma_rdna3 = true})},
          {"gfx1201", gpu(256, 32, {.wmma_rdna4 = true})},
          {"gfx942", gpu(256, 304, {.mfma = true})},
          {"navi31", mesa(gpu(256, 96, {.shuffles = true}))},
          {"g610", mesa(gpu(64, 4, {}))},
          {"sm_90", hopper}};
}

/// For each variant, the setting that forces it on the nodes that it could be chosen for.
using Choices = std::map<std::string, std::map<std::string, std::string>>;

struct Dumper {
  std::filesystem::path folder;
  ocl::DeviceInfo device;
  bool samples = false;

  /// Writes the cost model's choice, and then each variant on all the nodes that could get it.
  void write_all(const runtime::Graph& graph, runtime::Settings settings) const {
    runtime::Prepared prepared = prepare(graph, device, settings);
    for (const auto& [variant, forced] : write(prepared)) {
      settings.forced_variants = forced;
      prepared = set_up(std::move(prepared.graph), device, settings, false);
      write(prepared);
    }
    settings.forced_variants.clear();
    for (const runtime::Node& node : prepared.graph.nodes()) {
      for (const auto& body : node.bodies) write_all(*body, settings);
    }
  }

  /// The units that are linked together get a folder of their own.
  void write_chain(const std::vector<ocl::ProgramSpec>& units) const {
    const auto texts = units | std::views::transform(ocl::expanded_source) | std::ranges::to<std::vector>();
    const auto own =
        folder / fmt::format("chain.{:x}", std::hash<std::string>{}(fmt::format("{}", fmt::join(texts, ""))));
    std::filesystem::create_directories(own);
    for (const auto& [number, text] : std::views::enumerate(texts))
      write_file(own / fmt::format("{}.{}.cl", number, units[number].source->name), {text});
  }

  Choices write(const runtime::Prepared& prepared) const {
    Choices choices;
    for (const auto& [spec, node, variant, tasks] : prepared.programs) {
      if (!tasks.empty()) {
        write_chain(runtime::chain_units(tasks));
        continue;
      }
      const std::string text = fmt::format("// {}\n{}", spec.options, ocl::expanded_source(spec));
      const runtime::Node& owner = *prepared.nodes[node].node;
      const std::string number = samples ? "0" : fmt::format("{:x}", std::hash<std::string>{}(text));
      const std::string kernel{spec.source->name};
      const bool varies = !variant.empty() && !(samples && kernel == "pack_blocks");
      write_file(folder / fmt::format("{}.{}.{}.{}.cl", kernel, varies ? variant : "plain",
                                      to_string(owner.numerics.input), number),
                 {text});
    }
    for (const auto& running : prepared.nodes) {
      for (const ops::Offer& offer : offers_of(running)) {
        if (offer.fit > ops::Fit::Poorly) choices[offer.variant][running.node->name] = offer.variant;
      }
    }
    return choices;
  }
};

}  // namespace

int main(int argc, char** argv) try {
  CLI::App app{"Writes the programs of some models for a GPU that is not there."};
  Dumper dumper;
  std::string target;
  std::vector<std::string> models;
  app.add_option("target", target)->required()->check(CLI::IsMember(targets()));
  app.add_option("folder", dumper.folder)->required();
  app.add_option("models", models)->required();
  app.add_flag("--sample", dumper.samples, "One program for each kernel, variant and type");
  CLI11_PARSE(app, argc, argv);
  dumper.device = targets().at(target);
  create_directories(dumper.folder);
  for (const std::string& path : models) {
    const Model given = open_model(path);
    const Model model = given.task() == Task::Detection ? with_head(given) : given;
    for (const Precision precision : {Precision::F32, Precision::F16}) {
      const CompileOptions options{.precision = precision};
      if (dumper.device.can.chains) dumper.write(prepare(model.internal().graph, dumper.device, {options}));
      dumper.write_all(model.internal().graph, {.options = options, .keeps_offers = true});
    }
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
