#include "io/jpeg.hpp"

#include <jerror.h>

#include <algorithm>

namespace clarinet {

template <class Calls>
void JpegReader::attempt(const Calls& calls) {
  if (setjmp(way_out_) == 0) return calls();
  std::array<char, JMSG_LENGTH_MAX> reason{};
  errors_.format_message(reinterpret_cast<j_common_ptr>(&state_), reason.data());
  refuse_damaged(reason.data());
}

JpegReader::JpegReader(std::string_view file) : file_{file} {
  state_.err = jpeg_std_error(&errors_);
  state_.client_data = this;
  errors_.error_exit = [](j_common_ptr state) {
    std::longjmp(static_cast<JpegReader*>(state->client_data)->way_out_, 1);
  };
  // Other warnings are of stray bytes and the like, which cameras' files often have.
  errors_.emit_message = [](j_common_ptr state, int /*level*/) {
    if (state->err->msg_code == JWRN_JPEG_EOF || state->err->msg_code == JWRN_HIT_MARKER)
      state->err->error_exit(state);
  };
  // Each scan passes over the whole image, however few bytes it has.
  progress_.progress_monitor = [](j_common_ptr state) {
    constexpr int most_scans = 500;
    if (reinterpret_cast<j_decompress_ptr>(state)->input_scan_number > most_scans)
      ERREXIT1(state, JERR_BAD_SCAN_SCRIPT, most_scans);
  };
  attempt([&] {
    jpeg_create_decompress(&state_);
    state_.progress = &progress_;
    jpeg_mem_src(&state_, reinterpret_cast<const unsigned char*>(file.data()), file.size());
    jpeg_read_header(&state_, TRUE);
  });
}

void JpegReader::read(const RoomForImage& room) {
  // A crop's outer columns lack the neighbours that their colours are smoothed with.
  constexpr std::int64_t margin = 4;
  const Shape size = shape();
  const auto within = [&](int side, std::int64_t by) {
    return static_cast<JDIMENSION>(std::clamp<std::int64_t>(room.needed[side] + by, 0, size[1 - side % 2]));
  };
  JDIMENSION left = within(0, -margin);
  JDIMENSION width = within(2, margin) - left;
  // A file that is cut short is refused whichever part is needed.
  const bool has_end = file_.ends_with("\xFF\xD9");
  const JDIMENSION bottom = has_end ? within(3, 0) : state_.image_height;
  unsigned char* pixels = room.pixels.values<std::uint8_t>().data();
  state_.out_color_space = JCS_RGB;
  attempt([&] {
    jpeg_start_decompress(&state_);
    if (width < state_.output_width) jpeg_crop_scanline(&state_, &left, &width);
    if (within(1, 0) > 0) jpeg_skip_scanlines(&state_, within(1, 0));
    while (state_.output_scanline < bottom) {
      JSAMPROW row = pixels + 3 * (state_.output_scanline * size[1] + left);
      jpeg_read_scanlines(&state_, &row, 1);
    }
  });
}

}  // namespace clarinet
