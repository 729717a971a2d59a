// Photos' files, and the orientation that each format keeps in its own place.
#include <libexif/exif-data.h>
#include <stb_image.h>
#include <tiffio.h>
#include <webp/decode.h>
#include <webp/demux.h>

#include "base/fail.hpp"
#include "base/files.hpp"
#include "base/image_input.hpp"
#include "base/text.hpp"
#include "io/jpeg.hpp"

namespace clarinet {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view exif_header = "Exif\0\0"sv;

struct Decoded {
  /// [height, width, 3], as it is stored.
  Tensor pixels;
  /// From 1, upright, to 8.
  int orientation = 1;
  /// Whether the pixels lie in the caller's memory already.
  bool is_placed = false;
};

void check_size(std::int64_t width, std::int64_t height) {
  if (width > most_pixels / std::max<std::int64_t>(height, 1))
    fail(ErrorKind::File, "the image is {}x{}, expected at most {} pixels", width, height, most_pixels);
}

const unsigned char* bytes_of(std::string_view text) {
  return reinterpret_cast<const unsigned char*>(text.data());
}

std::size_t big_endian(std::string_view bytes) {
  std::size_t number = 0;
  for (const char byte : bytes) number = number << 8 | static_cast<unsigned char>(byte);
  return number;
}

int orientation_in(std::string_view block) {
  const std::string data = std::string{block.starts_with(exif_header) ? "" : exif_header}.append(block);
  const std::unique_ptr<ExifData, void (*)(ExifData*)> exif{
      exif_data_new_from_data(bytes_of(data), data.size()), exif_data_unref};
  const ExifEntry* entry =
      exif ? exif_content_get_entry(exif->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION) : nullptr;
  return entry == nullptr || entry->size < 2
             ? 1
             : exif_get_short(entry->data, exif_data_get_byte_order(exif.get()));
}

/// libexif's own search gives up at a comment or a table.
std::string_view exif_of_jpeg(std::string_view file) {
  for (std::size_t at = 2; at + 4 <= file.size() && file[at] == '\xFF' && file[at + 1] != '\xDA';) {
    const std::size_t length = big_endian(file.substr(at + 2, 2));
    if (file[at + 1] == '\xE1' && file.substr(at + 4).starts_with(exif_header))
      return file.substr(at + 4, length - 2);
    at += file[at + 1] == '\xFF' ? 1 : 2 + length;
  }
  return {};
}

std::string_view exif_of_png(std::string_view file) {
  for (std::size_t at = 8; at + 8 <= file.size(); at += 12 + big_endian(file.substr(at, 4))) {
    if (file.substr(at + 4, 4) == "eXIf") return file.substr(at + 8, big_endian(file.substr(at, 4)));
  }
  return {};
}

Decoded with_stb(std::string_view file) {
  const auto size = static_cast<int>(file.size());
  int width = 0;
  int height = 0;
  if (stbi_info_from_memory(bytes_of(file), size, &width, &height, nullptr) == 0)
    fail(ErrorKind::File, "found the start {}, expected a JPEG, a PNG, a BMP, a WebP, a TIFF or a .npy file",
         quoted_bytes(file.substr(0, 8)));
  check_size(width, std::abs(std::int64_t{height}));
  unsigned char* pixels = stbi_load_from_memory(bytes_of(file), size, &width, &height, nullptr, colours);
  if (pixels == nullptr) refuse_damaged(stbi_failure_reason());
  return {{DType::U8,
           {height, width, colours},
           Format::Bfyx,
           {reinterpret_cast<std::byte*>(pixels), stbi_image_free}},
          orientation_in(file.starts_with("\x89PNG") ? exif_of_png(file) : exif_of_jpeg(file))};
}

/// An upright one goes straight into the room.
Decoded jpeg(std::string_view file, const ImageRoom& room) {
  JpegReader reader{file};
  // libjpeg gives no RGB for the inks of print.
  if (reader.has_inks()) return with_stb(file);
  const Shape shape = reader.shape();
  check_size(shape[1], shape[0]);
  const int orientation = orientation_in(exif_of_jpeg(file));
  const RoomForImage target = orientation == 1 ? room(shape[0], shape[1]) : RoomForImage{{DType::U8, shape}};
  reader.read(target);
  return {target.pixels, orientation, orientation == 1};
}

Decoded webp(std::string_view file) {
  const WebPData data{bytes_of(file), file.size()};
  const std::unique_ptr<WebPDemuxer, void (*)(WebPDemuxer*)> chunks{WebPDemux(&data), WebPDemuxDelete};
  WebPIterator frame{};
  if (!chunks || WebPDemuxGetFrame(chunks.get(), 1, &frame) == 0) refuse_damaged("no WebP frame");
  check_size(frame.width, frame.height);
  Decoded image{{DType::U8, {frame.height, frame.width, colours}}};
  if (WebPDecodeRGBInto(frame.fragment.bytes, frame.fragment.size, image.pixels.values<std::uint8_t>().data(),
                        image.pixels.byte_size(), frame.width * colours) == nullptr)
    refuse_damaged("bad WebP data");
  if (WebPChunkIterator exif{}; WebPDemuxGetChunk(chunks.get(), "EXIF", 1, &exif) != 0)
    image.orientation = orientation_in({reinterpret_cast<const char*>(exif.chunk.bytes), exif.chunk.size});
  return image;
}

Decoded tiff(const std::filesystem::path& path) {
  std::array<char, 256> fault{};
  const std::unique_ptr<TIFFOpenOptions, void (*)(TIFFOpenOptions*)> options{TIFFOpenOptionsAlloc(),
                                                                             TIFFOpenOptionsFree};
  const auto keep = [](TIFF*, void* text, const char*, const char* format, va_list arguments) {
    std::vsnprintf(static_cast<char*>(text), sizeof(fault), format, arguments);
    return 1;
  };
  TIFFOpenOptionsSetErrorHandlerExtR(options.get(), keep, fault.data());
  TIFFOpenOptionsSetWarningHandlerExtR(options.get(), keep, fault.data());
  const std::unique_ptr<TIFF, void (*)(TIFF*)> file{TIFFOpenExt(path.c_str(), "rm", options.get()),
                                                    TIFFClose};
  if (!file) refuse_damaged(fault.data());
  if (std::array<char, 1024> reason{}; TIFFRGBAImageOK(file.get(), reason.data()) == 0)
    fail(ErrorKind::File, "found a TIFF that is no photo ({}), expected grey or colour of up to 16 bits",
         reason.data());
  std::uint32_t width = 0;
  std::uint32_t height = 0;
  std::uint16_t orientation = 1;
  std::uint16_t extras = 0;
  std::uint16_t* extra_kinds = nullptr;
  TIFFGetField(file.get(), TIFFTAG_IMAGEWIDTH, &width);
  TIFFGetField(file.get(), TIFFTAG_IMAGELENGTH, &height);
  TIFFGetField(file.get(), TIFFTAG_ORIENTATION, &orientation);
  // Otherwise the colours come multiplied by their alpha, which the other formats only drop.
  if (TIFFGetField(file.get(), TIFFTAG_EXTRASAMPLES, &extras, &extra_kinds) != 0 && extras > 0)
    *extra_kinds = EXTRASAMPLE_ASSOCALPHA;
  check_size(width, height);
  const Tensor rgba{DType::U8, {height, width, 4}};
  if (TIFFReadRGBAImageOriented(file.get(), width, height, reinterpret_cast<std::uint32_t*>(rgba.data()),
                                orientation, 1) == 0)
    refuse_damaged(fault.data());
  return {rgba.cropped(2, 0, colours), orientation};
}

Tensor upright(const Decoded& image, const ImageRoom& room) {
  if (image.is_placed) return image.pixels;
  const int orientation = image.orientation >= 1 && image.orientation <= 8 ? image.orientation : 1;
  Shape shape = image.pixels.shape();
  Shape pitches = image.pixels.pitches();
  std::int64_t offset = 0;
  const auto flip = [&](int axis) {
    offset += (shape[axis] - 1) * pitches[axis];
    pitches[axis] = -pitches[axis];
  };
  if (orientation >= 5) {
    std::swap(shape[0], shape[1]);
    std::swap(pitches[0], pitches[1]);
  }
  if (orientation % 4 == 2 || orientation % 4 == 3) flip(1);
  if (orientation % 4 == 3 || orientation % 4 == 0) flip(0);
  Tensor result = room(shape[0], shape[1]).pixels;
  result.copy_from({DType::U8, shape, pitches, offset, {std::shared_ptr<void>{}, image.pixels.data()}});
  return result;
}

}  // namespace

Tensor load_image(const std::filesystem::path& path, const ImageRoom& room) {
  return with_context(path.string(), [&] {
    const Bytes file = read_file(path);
    const std::string_view text = file.text();
    if (text.starts_with("\xFF\xD8")) return upright(jpeg(text, room), room);
    if (text.starts_with("II") || text.starts_with("MM\0"sv)) return upright(tiff(path), room);
    return upright(text.starts_with("RIFF") ? webp(text) : with_stb(text), room);
  });
}

Tensor load_image(const std::filesystem::path& path) {
  return load_image(path, [](std::int64_t height, std::int64_t width) {
    return RoomForImage{{DType::U8, {height, width, colours}}};
  });
}

}  // namespace clarinet
