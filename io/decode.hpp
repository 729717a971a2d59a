#pragma once

#include <array>
#include <functional>

#include "base/fail.hpp"
#include "clarinet/io.hpp"

namespace clarinet {

struct RoomForImage {
  /// u8 [height, width, 3], dense.
  Tensor pixels;
  /// Left, top, right and bottom of the pixels that will be read. The others may stay as they are.
  std::array<std::int64_t, 4> needed{0, 0, INT32_MAX, INT32_MAX};
};
/// Takes the upright image's height and width.
using ImageRoom = std::function<RoomForImage(std::int64_t, std::int64_t)>;

Tensor load_image(const std::filesystem::path& path, const ImageRoom& room);

[[noreturn]] inline void refuse_damaged(std::string_view reason) {
  fail(ErrorKind::File, "found a damaged image ({}), expected a whole one: copy or download it again",
       reason);
}

}  // namespace clarinet
