#include "io/text.hpp"

#include <fontconfig/fontconfig.h>
#include <stb_truetype.h>

#include <cmath>
#include <mutex>

#include "base/fail.hpp"
#include "base/files.hpp"
#include "font_path.hpp"

asm(".pushsection .rodata\nclarinet_font:\n.incbin \"" CLARINET_FONT "\"\n.popsection");
extern "C" [[gnu::visibility("hidden")]] const unsigned char clarinet_font[];

namespace clarinet {
namespace {

struct Font {
  stbtt_fontinfo info{};
  Bytes file;
};

const stbtt_fontinfo& own_font() {
  static const stbtt_fontinfo font = [] {
    stbtt_fontinfo info{};
    stbtt_InitFont(&info, clarinet_font, 0);
    return info;
  }();
  return font;
}

/// Null if no font has the letter.
const stbtt_fontinfo* font_with(FcChar32 letter) {
  const auto has_letter = [&](const stbtt_fontinfo& font) {
    return font.data != nullptr && stbtt_FindGlyphIndex(&font, static_cast<int>(letter)) != 0;
  };
  if (has_letter(own_font())) return &own_font();
  static std::mutex mutex;
  static std::map<std::pair<std::string, int>, Font> loaded;
  const std::scoped_lock lock{mutex};
  const FcFontSet* fonts = FcConfigGetFonts(nullptr, FcSetSystem);
  for (int i = 0; fonts != nullptr && i < fonts->nfont; ++i) {
    FcCharSet* letters = nullptr;
    FcChar8* path = nullptr;
    int index = 0;
    FcPatternGetInteger(fonts->fonts[i], FC_INDEX, 0, &index);
    if (FcPatternGetCharSet(fonts->fonts[i], FC_CHARSET, 0, &letters) != FcResultMatch ||
        FcCharSetHasChar(letters, letter) == FcFalse ||
        FcPatternGetString(fonts->fonts[i], FC_FILE, 0, &path) != FcResultMatch)
      continue;
    const auto [entry, is_new] = loaded.try_emplace({reinterpret_cast<const char*>(path), index});
    Font& font = entry->second;
    if (is_new) {
      font.file = with_context(entry->first.first, [&] { return read_file(entry->first.first); });
      const auto* bytes = reinterpret_cast<const unsigned char*>(font.file.data.get());
      const int start = stbtt_GetFontOffsetForIndex(bytes, index);
      if (start < 0 || stbtt_InitFont(&font.info, bytes, start) == 0) font.info = {};
    }
    if (has_letter(font.info)) return &font.info;
  }
  return nullptr;
}

}  // namespace

TextImage render_text(const std::string& text, int height) {
  constexpr std::size_t most_letters = 200;
  std::vector<std::pair<int, const stbtt_fontinfo*>> letters;
  for (std::size_t at = 0; at < text.size() && letters.size() < most_letters;) {
    FcChar32 letter = 0;
    const int length = FcUtf8ToUcs4(reinterpret_cast<const FcChar8*>(&text[at]), &letter,
                                    static_cast<int>(text.size() - at));
    at += std::max(length, 1);
    if (length < 1 || letter < ' ') letter = U'\uFFFD';
    if (const stbtt_fontinfo* font = font_with(letter))
      letters.emplace_back(letter, font);
    else
      for (const char digit : fmt::format("<{:X}>", letter)) letters.emplace_back(digit, &own_font());
  }
  const float em = 0.8F * static_cast<float>(height);
  const int margin = height / 6;
  TextImage image{height, margin};
  std::vector<int> starts;
  for (const auto& [letter, font] : letters) {
    int advance = 0;
    stbtt_GetCodepointHMetrics(font, letter, &advance, nullptr);
    starts.push_back(image.width);
    image.width += static_cast<int>(
        std::lround(static_cast<float>(advance) * stbtt_ScaleForMappingEmToPixels(font, em)));
  }
  image.width += margin;
  image.coverage.resize(static_cast<std::size_t>(image.width) * height);
  for (std::size_t i = 0; i < letters.size(); ++i) {
    const auto [letter, font] = letters[i];
    const float scale = stbtt_ScaleForMappingEmToPixels(font, em);
    int columns = 0;
    int rows = 0;
    int left = 0;
    int top = 0;
    const std::unique_ptr<unsigned char, void (*)(void*)> glyph{
        stbtt_GetCodepointBitmap(font, scale, scale, letter, &columns, &rows, &left, &top), std::free};
    for (int at = 0; glyph && at < rows * columns; ++at) {
      const int x = starts[i] + left + at % columns;
      const int y = height * 4 / 5 + top + at / columns;
      if (x < 0 || x >= image.width || y < 0 || y >= height) continue;
      std::uint8_t& covered = image.coverage[static_cast<std::size_t>(y) * image.width + x];
      covered = std::max(covered, glyph.get()[at]);
    }
  }
  return image;
}

}  // namespace clarinet
