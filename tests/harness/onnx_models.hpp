#pragma once

#include "tests/harness/harness.hpp"

// ONNX models, written in protobuf's text form.
namespace clarinet::tests::onnx_text {

/// Inputs are separated by spaces, and "-" leaves one out.
std::string node(const std::string& type, const std::string& inputs, const std::string& outputs,
                 const std::string& attributes = "");
std::string integer(const std::string& name, std::int64_t value);
std::string integers(const std::string& name, const Shape& values);
std::string real(const std::string& name, float value);
std::string text(const std::string& name, const std::string& value);
/// An f32 input.
std::string input(const std::string& name, const std::vector<Axis>& shape);
std::string initialiser(const std::string& name, const Tensor& tensor);
std::string initialiser(const std::string& name, const Shape& vector);

/// The bytes of a model whose output is "y".
std::string model(int opset, const std::string& graph);

}  // namespace clarinet::tests::onnx_text
