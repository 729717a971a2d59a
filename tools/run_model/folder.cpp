#include <deque>
#include <future>
#include <mutex>

#include "clarinet/coco.hpp"
#include "tools/command.hpp"
#include "tools/run_model/progress.hpp"
#include "tools/run_model/run_model.hpp"

namespace clarinet::tools {

namespace {

namespace fs = std::filesystem;

struct Finished {
  TensorMap outputs;
  std::string coco_entry;
};

volatile std::sig_atomic_t stopping_signal = 0;

fs::path partial_name(const fs::path& results) {
  return extension_of(results) == ".json"
             ? fs::path{results}.replace_extension(".partial" + results.extension().string())
             : fs::path{results} += ".partial";
}

/// A path that cannot be written should not cost a whole run.
void claim_files(const fs::path& folder, const std::vector<fs::path>& names, const Arguments& arguments,
                 const Model& model, FileUses& uses) {
  uses.read(arguments.annotations);
  for (const fs::path& name : names) uses.read(folder / name);
  for (const fs::path& name : arguments.output_folder.empty() ? std::vector<fs::path>{} : names)
    claim_outputs(arguments.output_folder / name, model, uses);
  uses.try_writing(arguments.coco);
  if (!arguments.coco.empty()) uses.write(partial_name(arguments.coco));
}

/// Gives how many images failed.
std::size_t run_images(const fs::path& folder, const std::vector<fs::path>& names, const Arguments& arguments,
                       const Model& model, Session& session, std::optional<CocoResults>& coco,
                       std::size_t& done) {
  const TensorInfo& input = model.inputs()[0];
  // Decoding an image and encoding its masks take longer than a GPU's run, so threads share them.
  std::mutex session_mutex;
  const bool keeps_outputs = !coco || !arguments.output_folder.empty();
  const auto finish = [&](const fs::path& name) {
    const Tensor image = load_image(folder / name);
    return with_context((folder / name).string(), [&] {
      const TensorMap inputs{{input.name, preprocess(image, input)}};
      std::unique_lock lock{session_mutex};
      const TensorMap outputs = session.run(inputs);
      lock.unlock();
      return Finished{keeps_outputs ? outputs : TensorMap{}, coco ? coco->entry(name, image, outputs) : ""};
    });
  };
  const std::size_t at_once = std::clamp(std::thread::hardware_concurrency(), 2U, 8U);
  std::deque<std::future<Finished>> pending;

  Progress progress{"images"};
  std::size_t failed = 0;
  for (; done < names.size(); ++done) {
    if (stopping_signal != 0)
      fail(ErrorKind::Input, "stopped by {}", stopping_signal == SIGINT ? "SIGINT" : "SIGTERM");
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
    flush_output();
  }
  return failed;
}

}  // namespace

void run_on_folder(const fs::path& folder, const Arguments& arguments, const Model& model, FileUses& uses,
                   const std::function<CompiledModel()>& compiled) {
  const auto [names, skipped] = list_folder(folder);
  claim_files(folder, names, arguments, model, uses);
  std::optional<CocoResults> coco;
  if (!arguments.coco.empty())
    with_context(arguments.model,
                 [&] { coco.emplace(model, CocoOptions{arguments.annotations, arguments.category_ids}); });
  if (!skipped.empty())
    fmt::print("{} skipped as hidden, linked twice or no image, such as {}\n", skipped.size(),
               skipped[0].string());
  Session session{compiled(), arguments.session};
  for (const int signal : {SIGINT, SIGTERM})
    std::signal(signal, [](int number) { stopping_signal = number; });
  std::size_t done = 0;
  std::size_t failed = 0;
  try {
    failed = run_images(folder, names, arguments, model, session, coco, done);
    if (coco) coco->save(arguments.coco);
  } catch (const std::exception& error) {
    const std::string reason = fmt::format("{}, after {} of {} images", error.what(), done, names.size());
    if (!coco) fail(ErrorKind::File, "{}", reason);
    with_context(reason, [&] { coco->save(partial_name(arguments.coco)); });
    fail(ErrorKind::File, "{}; their results are in {}", reason, partial_name(arguments.coco).string());
  }
  if (coco) {
    for (const auto& [name, count] : coco->left_out())
      fmt::print("{} has no category '{}', so {} detected are left out\n", arguments.annotations, name,
                 count);
  }
  if (failed > 0)
    fail(ErrorKind::Input, "{} of {} images failed, and the others are done", failed, names.size());
  fmt::print("{} image{}\n", names.size(), names.size() == 1 ? "" : "s");
}

}  // namespace clarinet::tools
