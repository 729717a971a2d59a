#pragma once

#include <fmt/format.h>

#include <string>
#include <string_view>

namespace clarinet {

inline char lower_case(char letter) {
  return letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
}

inline std::string lower_case(std::string text) {
  for (char& letter : text) letter = lower_case(letter);
  return text;
}

/// A file's bytes for a message. fmt's own escaping reads past the end of text that is not UTF-8.
inline std::string quoted_bytes(std::string_view bytes) {
  std::string text = "\"";
  for (const char letter : bytes) {
    const bool is_plain = letter >= ' ' && letter <= '~' && letter != '"' && letter != '\\';
    text += is_plain ? std::string{letter} : fmt::format("\\x{:02x}", static_cast<unsigned char>(letter));
  }
  return text + '"';
}

/// "LeakyRelu" becomes "leaky_relu".
inline std::string snake_case(std::string_view name) {
  std::string result;
  for (const char letter : name) {
    if (letter != lower_case(letter) && !result.empty()) result += '_';
    result += lower_case(letter);
  }
  return result;
}

}  // namespace clarinet
