#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>
#include <utility>

/// Marks what the library exports. All else in it is hidden.
#define CLARINET_API [[gnu::visibility("default")]]

namespace CLARINET_API clarinet {

enum class ErrorKind : std::uint8_t { File, Model, Input, Device };

/// The one exception that clarinet throws. Its message says what was found and what was expected.
class Error : public std::runtime_error {
 public:
  Error(ErrorKind kind, const std::string& message, std::string node = {})
      : std::runtime_error{message}, kind_{kind}, node_{std::move(node)} {}

  ErrorKind kind() const { return kind_; }
  /// The node at fault, or "" if there is none.
  const std::string& node() const { return node_; }

 private:
  ErrorKind kind_;
  std::string node_;
};

}  // namespace CLARINET_API clarinet
