#pragma once

#include "ops/dense/convolution.hpp"

// The host's side of depthwise.clh and prologue.clh.
namespace clarinet::ops::depthwise {

bool can_share_kernel(std::initializer_list<const Convolution*> layers);
bool can_be_prologue(const Convolution& pointwise, const Convolution& depthwise);

/// For PROLOGUE_PARAMS: a problem's input, or else the depthwise layer that makes it. Comes after
/// Program::lanes().
Program& define_prologue(Program& program, const Convolution& problem, int pixels);
void pass_prologue(Launch& launch, const Convolution& problem);
/// Gives the producer of each problem, if any, its packed filters, and then runs the problem.
Run<Convolution> with_packed_prologue(const Convolution& example, Setup& setup, Run<Convolution> run);

}  // namespace clarinet::ops::depthwise
