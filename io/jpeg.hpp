#pragma once

#include <csetjmp>
#include <cstdio>

// This header needs those above.
#include <jpeglib.h>

#include "io/decode.hpp"

namespace clarinet {

/// libjpeg-turbo, whose pixels are Pillow's and OpenCV's. Errors are thrown.
class JpegReader {
 public:
  explicit JpegReader(std::string_view file);
  JpegReader(const JpegReader&) = delete;
  JpegReader& operator=(const JpegReader&) = delete;

  Shape shape() const { return {state_.image_height, state_.image_width, 3}; }
  bool has_inks() const { return state_.num_components == 4; }
  void read(const RoomForImage& room);

 private:
  /// `calls` must own nothing, since an error jumps out of it.
  template <class Calls>
  void attempt(const Calls& calls);

  std::string_view file_;
  jpeg_decompress_struct state_{};
  jpeg_error_mgr errors_{};
  jpeg_progress_mgr progress_{};
  std::jmp_buf way_out_{};
  std::unique_ptr<jpeg_decompress_struct, void (*)(j_decompress_ptr)> owner_{&state_,
                                                                             jpeg_destroy_decompress};
};

}  // namespace clarinet
