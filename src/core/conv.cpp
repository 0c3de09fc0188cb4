#include "core/conv.hpp"

#include "core/tensors.hpp"

namespace faltung::detail {
namespace {

Addressing addressing(const Placement& tensor, Layout layout, std::size_t rank) {
  const Dims& strides = tensor.strides;
  Addressing result{.type = tensor.type, .batch = strides[0]};
  result.channel = strides[layout == Layout::channels_first ? 1 : strides.size() - 1];
  if (layout == Layout::blocked4) result.block = strides[1];
  const std::size_t first = first_axis(layout);
  result.space.fill(strides[first] * tensor.shape[first]);
  std::copy_n(strides.begin() + first, rank, result.space.end() - rank);
  return result;
}

}  // namespace

Conv lower(const Problem& problem) {
  const Tensors tensors = place_tensors(problem);
  const std::size_t rank = problem.axes.size();
  Conv conv{.pass = problem.pass,
            .batch = problem.batch,
            .groups = problem.groups,
            .group_in = problem.in_channels / problem.groups,
            .group_out = problem.out_channels / problem.groups,
            .padding_mode = problem.padding_mode,
            .pad_value = problem.pad_value,
            .x = addressing(tensors.x, problem.layout, rank),
            .y = addressing(tensors.y, problem.layout, rank),
            .w_type = problem.w.type,
            .compute = problem.compute,
            .activation = problem.activation,
            .quantization = problem.quantization};
  std::ranges::copy(problem.axes, conv.axes.end() - rank);
  if (tensors.residual) conv.residual = addressing(*tensors.residual, problem.layout, rank);
  return conv;
}

}  // namespace faltung::detail
