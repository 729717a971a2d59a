#include <algorithm>
#include <cmath>

#include "clarinet/io.hpp"

namespace clarinet {

std::vector<ClassScore> top_classes(const Tensor& scores, int count) {
  std::vector<ClassScore> classes;
  double sum = 0;
  for (int i = 0; i < scores.size(); ++i) {
    if (std::isnan(scores.real(i))) continue;
    classes.push_back({i, scores.real(i)});
    sum += scores.real(i);
  }
  std::ranges::stable_sort(classes, std::greater{}, &ClassScore::probability);
  if (!classes.empty() && (classes.back().probability < 0 || std::abs(sum - 1) > 0.01)) {
    const double largest = classes.front().probability;
    sum = 0;
    for (ClassScore& score : classes) sum += score.probability = std::exp(score.probability - largest);
    for (ClassScore& score : classes) score.probability /= sum;
  }
  classes.resize(std::min<std::size_t>(classes.size(), std::max(count, 0)));
  return classes;
}

}  // namespace clarinet
