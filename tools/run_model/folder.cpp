#include "tools/run_model/folder.hpp"

#include <algorithm>

#include "base/fail.hpp"
#include "tools/run_model/coco.hpp"
#include "tools/run_model/outputs.hpp"
#include "tools/run_model/progress.hpp"

namespace clarinet::tools {
namespace {

namespace fs = std::filesystem;

/// Relative to the folder, in order. Hidden ones are no photos: they are thumbnails and resource forks.
std::vector<fs::path> images_in(const fs::path& folder) {
  std::vector<fs::path> names;
  for (fs::recursive_directory_iterator entry{folder}; entry != fs::end(entry); ++entry) {
    if (entry->path().filename().string().starts_with('.')) {
      entry.disable_recursion_pending();
    } else if (std::ranges::count(std::array{".jpg", ".jpeg", ".png"}, extension_of(entry->path())) > 0) {
      names.push_back(entry->path().lexically_relative(folder));
    }
  }
  if (names.empty())
    fail(ErrorKind::Input, "{}: found no JPEG or PNG, expected at least one", folder.string());
  std::ranges::sort(names);
  return names;
}

}  // namespace

void run_on_folder(const fs::path& folder, const Arguments& arguments, const Model& model,
                   const std::function<CompiledModel()>& compiled) {
  const std::vector<fs::path> names = images_in(folder);
  std::optional<CocoResults> coco;
  if (!arguments.coco.empty()) {
    coco.emplace(arguments, model);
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
        if (coco) coco->add(name, image, detections_of(model, outputs));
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
    write_file(arguments.coco, {coco->text()});
    for (const auto& [name, count] : coco->left_out())
      fmt::print("{} has no category '{}', so {} detected are left out\n", arguments.annotations, name,
                 count);
  }
  if (failed > 0)
    fail(ErrorKind::Input, "{} of {} images failed, and the others are done", failed, names.size());
  fmt::print("{} image{}\n", names.size(), names.size() == 1 ? "" : "s");
}

}  // namespace clarinet::tools
