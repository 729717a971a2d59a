#include "runtime/exec/weights.hpp"

#include <algorithm>

namespace clarinet::runtime {
namespace {

constexpr std::size_t alignment = 256;

struct Piece {
  int node;
  std::size_t bytes;
  const std::optional<Tensor>* contents;
  Address* address;

  std::size_t room() const { return (bytes + alignment - 1) / alignment * alignment; }
};

}  // namespace

Weights::Weights(const Prepared& model, ocl::Device& device, const cl::CommandQueue& queue)
    : blocks_(model.blocks.size()) {
  std::vector<Piece> pieces;
  pieces.reserve(model.blocks.size() + model.resident_constants.size());
  for (std::size_t i = 0; i < blocks_.size(); ++i)
    pieces.push_back({model.blocks[i].node, model.blocks[i].bytes, &model.blocks[i].contents, &blocks_[i]});
  for (const auto& [id, node] : model.resident_constants) {
    const std::optional<Tensor>& contents = model.graph.value(id).data;
    pieces.push_back({node, contents ? contents->byte_size() : 0, &contents, &constants_[id]});
  }
  std::ranges::stable_sort(pieces, {}, &Piece::node);

  const std::size_t most = device.info().max_buffer_bytes;
  for (auto piece = pieces.begin(); piece != pieces.end();) {
    std::size_t size = piece->room();
    auto end = piece + 1;
    for (; end != pieces.end() && size + end->room() <= most; ++end) size += end->room();
    const int largest = std::ranges::max_element(piece, end, {}, &Piece::bytes)->node;
    Address next{with_node_context(*model.nodes[largest].node, [&] { return device.allocate(size, queue); })};
    for (; piece != end; next.bytes += piece++->room()) {
      *piece->address = next;
      Stretch& stretch = of_nodes_.try_emplace(piece->node, Stretch{next}).first->second;
      if (stretch.start.buffer() == next.buffer()) stretch.bytes += piece->room();
      if (const std::optional<Tensor>& contents = *piece->contents; contents && piece->bytes > 0)
        queue.enqueueWriteBuffer(next.buffer, CL_TRUE, next.bytes, piece->bytes, contents->data());
    }
    bytes_ += size;
  }
}

std::pair<std::size_t, std::size_t> Weights::after(int node, const cl::Buffer& buffer) const {
  // A norm's few weights may lie between two layers'.
  constexpr std::size_t fewest = std::size_t{16} << 10;
  constexpr std::size_t most = std::size_t{8} << 20;
  const auto first = of_nodes_.upper_bound(node);
  std::size_t length = 0;
  for (auto next = first;
       next != of_nodes_.end() && length < fewest && next->second.start.buffer() == buffer(); ++next)
    length += next->second.bytes;
  return {length == 0 ? 0 : first->second.start.bytes, std::min(length, most)};
}

}  // namespace clarinet::runtime
