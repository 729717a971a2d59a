#pragma once

#include "runtime/plan/prepared.hpp"
#include "runtime/plan/schedule.hpp"

namespace clarinet::runtime {

/// Of a model without chains, the first outputs of the nodes and prologues that had better run as tasks, or
/// with `takes_all` of those that can.
std::set<ValueId> values_to_chain(const Prepared& model, bool takes_all);

/// What is linked into a chain's program: chain.cl, and then its tasks.
std::vector<ocl::ProgramSpec> chain_units(std::span<const ocl::ProgramSpec> tasks);

/// What the executor enqueues: one of a plan's launches, or a range of them as a chain.
struct Dispatch {
  int first = 0;
  int end = 0;
  /// For each layer of a chain, the earlier ones that it waits for, counted from `first`. None that another
  /// implies is listed.
  Dependencies waits;
};

/// A topological order in which a chain's independent branches alternate, so that one computes while the
/// other hands on its result. It lists the launches' present places.
std::vector<int> interleaved_order(const std::vector<NodeLaunch>& launches, const Dependencies& dependencies);

/// Neighbouring tasks of one program share a chain, as far as its table holds them.
std::vector<Dispatch> dispatches_of(const std::vector<NodeLaunch>& launches,
                                    const Dependencies& dependencies);

/// The launches' dependencies, as those of their dispatches.
Dependencies between(const std::vector<Dispatch>& dispatches, const Dependencies& dependencies);

}  // namespace clarinet::runtime
