#include <algorithm>
#include <cmath>

#include <sstream>

#include "base/fail.hpp"
#include "base/files.hpp"
#include "clarinet/io.hpp"

namespace clarinet {

std::vector<ClassScore> top_classes(const Tensor& scores, int count, bool are_logits) {
  std::vector<ClassScore> classes;

  for (int i = 0; i < scores.size(); ++i) {
    if (std::isnan(scores.real(i))) continue;
    classes.push_back({i, scores.real(i)});
  }
  if (classes.empty()) return classes;
  const auto [least, most] = std::ranges::minmax(classes, {}, &ClassScore::probability);
  const auto best = classes.begin() + std::clamp<std::ptrdiff_t>(count, 0, std::ssize(classes));
  std::ranges::partial_sort(
      classes, best, {}, [](const ClassScore& score) { return std::pair{-score.probability, score.index}; });
  if (are_logits || least.probability < 0 || most.probability > 1.001) {
    double sum = 0;
    for (ClassScore& score : classes)
      sum += score.probability = std::exp(score.probability - most.probability);
    for (ClassScore& score : classes) score.probability /= sum;
  }
  classes.resize(std::min<std::size_t>(classes.size(), std::max(count, 0)));
  return classes;
}

std::vector<std::string> load_class_names(const std::filesystem::path& path) {
  return with_context(path.string(), [&] {
    constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
    const Bytes file = read_file(path);
    const std::string_view text =
        file.text().substr(file.text().starts_with(byte_order_mark) ? byte_order_mark.size() : 0);
    require(!text.contains('\0'), "found zero bytes, as in UTF-16, expected UTF-8 text with one name a line");
    std::vector<std::string> names;
    std::istringstream lines{std::string{text}};
    for (std::string line; std::getline(lines, line);) {
      line.erase(line.find_last_not_of(" \t\r") + 1);
      names.push_back(line.erase(0, line.find_first_not_of(" \t")));
    }
    while (!names.empty() && names.back().empty()) names.pop_back();
    require(!names.empty(), "found no name, expected one a line");
    return names;
  });
}

}  // namespace clarinet
