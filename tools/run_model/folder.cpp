#include <future>

#include "tools/command.hpp"
#include "tools/run_model/progress.hpp"
#include "tools/run_model/run_model.hpp"

namespace clarinet::tools {

namespace {

namespace fs = std::filesystem;

volatile std::sig_atomic_t stopping_signal = 0;

fs::path partial_name(const fs::path& results) {
  return extension_of(results) == ".json"
             ? fs::path{results}.replace_extension(".partial" + results.extension().string())
             : fs::path{results} += ".partial";
}

/// A path that cannot be written should not cost a whole run.
void claim_files(const fs::path& folder, const std::vector<fs::path>& names, const Arguments& arguments,
                 FileUses& uses) {
  uses.read(arguments.annotations);
  for (const fs::path& name : names) uses.read(folder / name);
  uses.try_writing(arguments.coco);
  if (!arguments.coco.empty()) uses.write(partial_name(arguments.coco));
}

/// Gives how many images failed.
std::size_t run_images(const fs::path& folder, const std::vector<fs::path>& names, const Arguments& arguments,
                       const Predictor& predictor, std::optional<CocoResults>& coco, std::size_t& done) {
  Progress progress{"images"};
  std::size_t failed = 0;
  const bool keeps_outputs = !coco || !arguments.output_folder.empty();
  const auto finish = [&](const fs::path& name,
                          const std::shared_future<std::pair<Prediction, std::string>>& result) {
    if (stopping_signal != 0)
      fail(ErrorKind::Input, "stopped by {}", stopping_signal == SIGINT ? "SIGINT" : "SIGTERM");
    progress.update(done, names.size());
    try {
      const std::string& entry = result.get().second;
      if (coco) with_context((folder / name).string(), [&] { coco->add(entry); });
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::Model) throw;
      progress.erase();
      fmt::print(stderr, "run_model: {}\n", error.what());
      ++failed;
      return;
    }
    std::list<PendingFile> files;
    if (!arguments.output_folder.empty())
      stage_outputs(arguments.output_folder / name, result.get().first.outputs, files);
    for (PendingFile& file : files) file.commit();
    if (coco || !files.empty()) return;
    progress.erase();
    fmt::print("{}\n", name.string());
    print_summary(predictor.model(), result.get().first);
    flush_output();
  };
  std::vector<Image> images;
  images.reserve(names.size());
  for (const fs::path& name : names) images.emplace_back(folder / name);
  predictor.for_each(images, [&](std::size_t index, const Predictor::Outcome& outcome) {
    // Encoding masks takes longer than a GPU's run, so it happens here, on the decoding threads.
    const std::shared_future result = std::async(std::launch::deferred, [&] {
      const Prediction found = outcome();
      const auto entry = [&] { return coco ? coco->entry(names[index], found) : ""; };
      return std::pair{keeps_outputs ? found : Prediction{},
                       with_context((folder / names[index]).string(), entry)};
    });
    result.wait();
    return [&, index, result] {
      finish(names[index], result);
      ++done;
    };
  });
  return failed;
}

}  // namespace

std::optional<CocoResults> coco_results_for(const Arguments& arguments, const Model& model) {
  if (arguments.coco.empty()) return std::nullopt;
  return with_context(arguments.model,
                      [&] { return CocoResults{model, {arguments.annotations, arguments.category_ids}}; });
}

void print_left_out(const Arguments& arguments, const CocoResults& results) {
  for (const auto& [name, count] : results.left_out())
    fmt::print("{} has no category '{}', so {} detected are left out\n", arguments.annotations, name, count);
}

void run_on_folder(const fs::path& folder, const Arguments& arguments, const Model& model, FileUses& uses,
                   const std::function<Predictor(std::size_t images)>& predictor_for) {
  const auto [names, skipped] = list_folder(folder);
  claim_files(folder, names, arguments, uses);
  std::optional<CocoResults> coco = coco_results_for(arguments, model);
  if (!skipped.empty())
    fmt::print("{} skipped as hidden, linked twice or no image, such as {}\n", skipped.size(),
               skipped[0].string());
  const auto claim = [&](const Model& whose, const std::vector<TensorInfo>& claimed) {
    for (const fs::path& name : arguments.output_folder.empty() ? std::vector<fs::path>{} : names)
      claim_outputs(arguments.output_folder / name, whose, uses, claimed);
  };
  claim(model, {});
  const Predictor predictor = predictor_for(names.size());
  claim(predictor.model(), model.outputs());
  for (const int signal : {SIGINT, SIGTERM})
    std::signal(signal, [](int number) { stopping_signal = number; });
  std::size_t done = 0;
  std::size_t failed = 0;
  try {
    failed = run_images(folder, names, arguments, predictor, coco, done);
    if (coco) coco->save(arguments.coco);
  } catch (const std::exception& error) {
    const std::string reason = fmt::format("{}, after {} of {} images", error.what(), done, names.size());
    if (!coco) fail(ErrorKind::File, "{}", reason);
    with_context(reason, [&] { coco->save(partial_name(arguments.coco)); });
    fail(ErrorKind::File, "{}; their results are in {}", reason, partial_name(arguments.coco).string());
  }
  if (coco) print_left_out(arguments, *coco);
  if (failed > 0)
    fail(ErrorKind::Input, "{} of {} images failed, and the others are done", failed, names.size());
  fmt::print("{} image{}\n", names.size(), names.size() == 1 ? "" : "s");
}

}  // namespace clarinet::tools
