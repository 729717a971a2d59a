#pragma once

#include "base/emitter.hpp"
#include "base/image_input.hpp"
#include "runtime/api/builder_state.hpp"

namespace clarinet::vision {

/// The value behind one of a builder's outputs.
Builder::Value output_value(const Builder& builder, const std::string& name);

/// `wanted`, or a longer name if an output has that.
std::string free_output_name(const Builder& builder, const std::string& wanted);

/// The height and the width of an input that takes images.
Expression size_of_input(Emitter& out, const TensorInfo& input);

/// Adds the outputs of a detector's head, in the pixels of the model's input. Throws if the head does not
/// fit.
void add_detections(Builder& builder, const schema::HeadDef& head, const TensorInfo& image);

/// The maps [N,C,H,W] of a head that gives one value for each pixel.
Expression maps_of(Emitter& out, const schema::HeadDef& head);

/// Gives a graph whose batch is 1 a larger one. Nothing if some node might mix the images.
std::optional<runtime::Graph> with_wider_batch(runtime::Graph graph, int batch);

}  // namespace clarinet::vision
