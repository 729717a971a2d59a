#pragma once

#include "clarinet/error.hpp"

namespace CLARINET_API clarinet {

class Builder;

struct RecognitionOptions {
  /// If not, a Mask R-CNN's masks stay over their boxes, at the size that its head gives them.
  bool paste_masks = true;
};

/// The same model, in which what an exporter spelled out in small nodes is one operator again, and nothing is
/// computed twice. docs/onnx.md lists what is found. The importer does this to every model.
Builder recognise(Builder source, const RecognitionOptions& options = {});

}  // namespace CLARINET_API clarinet
