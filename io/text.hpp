#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace clarinet {

/// A line of text as how much of each pixel it covers, from 0 to 255.
struct TextImage {
  int height = 0;
  int width = 0;
  std::vector<std::uint8_t> coverage;
};

/// From UTF-8, in DejaVu Sans. The system's fonts give the letters that it lacks, or else they show as their
/// codes.
TextImage render_text(const std::string& text, int height);

}  // namespace clarinet
