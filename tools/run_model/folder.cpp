#include "tools/run_model/folder.hpp"

#include "base/fail.hpp"
#include "clarinet/coco.hpp"
#include "tools/run_model/outputs.hpp"
#include "tools/run_model/progress.hpp"

namespace clarinet::tools {

namespace fs = std::filesystem;

void run_on_folder(const fs::path& folder, const Arguments& arguments, const Model& model,
                   const std::function<CompiledModel()>& compiled) {
  const std::vector<fs::path> names = images_in(folder);
  std::optional<CocoResults> coco;
  if (!arguments.coco.empty()) {
    coco.emplace(model, CocoOptions{arguments.annotations, arguments.category_ids});
    // A path that cannot be written should not cost a whole run.
    const PendingFile trial{arguments.coco, {}};
  }
  Session session{compiled(), arguments.session};
  const TensorInfo& input = model.inputs()[0];
  Progress progress{"images"};
  std::size_t failed = 0;
  for (std::size_t done = 0; const fs::path& name : names) {
    progress.update(done++, names.size());
    TensorMap outputs;
    try {
      const Tensor image = load_image(folder / name);
      with_context((folder / name).string(), [&] {
        outputs = session.run({{input.name, preprocess(image, input)}});
        if (coco) coco->add(coco->entry(name, image, outputs));
      });
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::Model) throw;
      progress.erase();
      fmt::print(stderr, "run_model: {}\n", error.what());
      ++failed;
      continue;
    }
    std::list<PendingFile> files;
    if (!arguments.output_folder.empty()) stage_outputs(arguments.output_folder / name, outputs, files);
    for (PendingFile& file : files) file.commit();
    if (coco || !files.empty()) continue;
    progress.erase();
    fmt::print("{}\n", name.string());
    print_summary(model, outputs);
  }
  progress.erase();
  if (coco) {
    coco->save(arguments.coco);
    for (const auto& [name, count] : coco->left_out())
      fmt::print("{} has no category '{}', so {} detected are left out\n", arguments.annotations, name,
                 count);
  }
  if (failed > 0)
    fail(ErrorKind::Input, "{} of {} images failed, and the others are done", failed, names.size());
  fmt::print("{} image{}\n", names.size(), names.size() == 1 ? "" : "s");
}

}  // namespace clarinet::tools
