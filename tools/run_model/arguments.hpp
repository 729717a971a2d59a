#pragma once

#include <optional>
#include <string>
#include <vector>

#include "clarinet/session.hpp"

namespace clarinet::tools {

struct Arguments {
  std::string model;
  std::vector<std::string> inputs;
  std::vector<std::string> shapes;
  std::string output_folder;
  std::string device;
  std::string report;
  std::string graphviz;
  std::string drawing;
  std::string coco;
  std::string annotations;
  Shape category_ids;
  std::string trace;
  CompileOptions compile;
  SessionOptions session;
  bool list_devices = false;
  bool bench = false;
  bool compare = false;
  bool unpasted_masks = false;
  bool describe = false;
};

}  // namespace clarinet::tools
