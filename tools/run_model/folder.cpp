#include "tools/run_model/folder.hpp"

#include <deque>
#include <future>
#include <mutex>

#include "base/fail.hpp"
#include "clarinet/coco.hpp"
#include "tools/run_model/outputs.hpp"
#include "tools/run_model/progress.hpp"

namespace clarinet::tools {

namespace {

namespace fs = std::filesystem;

struct Finished {
  TensorMap outputs;
  std::string coco_entry;
};

}  // namespace

void run_on_folder(const fs::path& folder, const Arguments& arguments, const Model& model,
                   const std::function<CompiledModel()>& compiled) {
  const std::vector<fs::path> names = images_in(folder);
  std::optional<CocoResults> coco;
  if (!arguments.coco.empty()) {
    with_context(arguments.model,
                 [&] { coco.emplace(model, CocoOptions{arguments.annotations, arguments.category_ids}); });
    // A path that cannot be written should not cost a whole run.
    const PendingFile trial{arguments.coco, {}};
  }
  Session session{compiled(), arguments.session};
  const TensorInfo& input = model.inputs()[0];
  // Decoding an image and encoding its masks take longer than a GPU's run, so threads share them.
  std::mutex session_turn;
  const bool keeps_outputs = !coco || !arguments.output_folder.empty();
  const auto finish = [&](const fs::path& name) {
    const Tensor image = load_image(folder / name);
    return with_context((folder / name).string(), [&] {
      const TensorMap inputs{{input.name, preprocess(image, input)}};
      std::unique_lock turn{session_turn};
      const TensorMap outputs = session.run(inputs);
      turn.unlock();
      return Finished{keeps_outputs ? outputs : TensorMap{}, coco ? coco->entry(name, image, outputs) : ""};
    });
  };
  const std::size_t at_once = std::clamp(std::thread::hardware_concurrency(), 2U, 8U);
  std::deque<std::future<Finished>> pending;

  Progress progress{"images"};
  std::size_t failed = 0;
  for (std::size_t done = 0; done < names.size(); ++done) {
    progress.update(done, names.size());
    while (pending.size() < std::min(at_once, names.size() - done))
      pending.push_back(std::async(std::launch::async, finish, names[done + pending.size()]));
    std::future<Finished> next = std::move(pending.front());
    pending.pop_front();
    const fs::path& name = names[done];
    TensorMap outputs;
    try {
      Finished finished = next.get();
      outputs = std::move(finished.outputs);
      if (coco) with_context((folder / name).string(), [&] { coco->add(finished.coco_entry); });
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
