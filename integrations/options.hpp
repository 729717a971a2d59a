#pragma once

#include "clarinet/onnx.hpp"
#include "clarinet/session.hpp"

namespace clarinet::integrations {

/// Options as keys and values, as C programs and ONNX Runtime give them. Each reader takes the keys that it
/// knows.
class TextOptions {
 public:
  explicit TextOptions(std::map<std::string, std::string> given) : given_{std::move(given)} {}

  Device device();
  CompileOptions compile_options();
  SessionOptions session_options();
  std::optional<std::string> text(const std::string& key);
  bool flag(const std::string& key, bool otherwise);
  /// Throws if a key is left.
  void finish() const;

 private:
  template <class Number>
  std::optional<Number> number(const std::string& key);

  std::map<std::string, std::string> given_;
  std::vector<std::string> known_;
};

}  // namespace clarinet::integrations
