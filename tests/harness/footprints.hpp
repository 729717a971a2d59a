#pragma once

#include "runtime/plan/plan.hpp"

// Checks on the bytes of the arena that each launch touches. They work from the launches' arguments and the
// schedule alone, not from the dependencies that the planner found. Each gives "" if all is well.
namespace clarinet::tests {

/// Two launches that touch the same byte, one writing, with no order between them, or one that a run may
/// outlast.
std::string first_race(const runtime::Prepared& model, const runtime::Plan& plan,
                       const runtime::Schedule& schedule, bool out_of_order);

/// A byte of the arena that has changed although it is no input's and no launch's output.
std::string first_stray_write(const runtime::Prepared& model, const runtime::Plan& plan,
                              std::span<const std::uint8_t> arena, std::uint8_t poison);

}  // namespace clarinet::tests
