#pragma once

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
