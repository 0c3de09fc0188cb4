#include "cpu/transposed/fold_scheme.hpp"

#include "cpu/blocks/cost.hpp"
#include "cpu/blocks/scratch.hpp"
#include "cpu/blocks/steps.hpp"

namespace faltung::detail {
namespace {

constexpr Index kMostTasks = 16;  // for each sample

// A bound on how many values col2im and the fold add to one element.
double most_additions(const Conv& conv, bool columns) {
  const bool folds = conv.padding_mode != PaddingMode::constant && !padding_is_zero(conv);
  double windows = 1;
  double images = 1;
  for (const Axis& axis : conv.axes) {
    if (columns) windows *= std::min(axis.kernel, ceil_div(axis.extent(), axis.stride));
    const Index padding = std::max<Index>(axis.pad_begin, 0) + std::max<Index>(axis.pad_end, 0);
    const Index period = conv.padding_mode == PaddingMode::replicate ? 1 : ceil_div(axis.size, 2);
    if (folds) images *= 1 + ceil_div(padding, period);
  }
  return windows + images;
}

}  // namespace

FoldScheme::FoldScheme(const Conv& problem, const Backend& processor, bool by_columns)
    : conv(problem),
      backend(processor),
      columns(by_columns),
      along(!columns && conv.x.channel == 1 && conv.in_channels() > 1 ? Along::channels
                                                                      : Along::width),
      // The smaller problem has used up most of what f32 may err.
      sums(most_additions(conv, columns) > kMaxChain / 4.0 ? DType::f64 : backend.sums()) {
  for (int a = 0; a < kAxes; ++a) axes[a] = {conv.axes[a], conv.padding_mode, 1};
  const double room = kMostBytes / backend.sum_bytes();
  while (sample_elements() > room) {
    // Halve the axis whose halo weighs least, unless it would outweigh the chunk.
    int cut = -1;
    double most = 2;
    for (int a = 0; a < kAxes; ++a) {
      const Axis& axis = conv.axes[a];
      const double share = 1.0 * axes[a].cells() / std::max(axis.extent(), axis.stride);
      if (share < most) continue;
      most = share;
      cut = a;
    }
    if (cut < 0) break;
    axes[cut] = {conv.axes[cut], conv.padding_mode, 2 * axes[cut].count()};
  }
  const Index fitting = std::max<Index>(1, room / sample_elements());
  samples = ceil_div(conv.batch, ceil_div(conv.batch, fitting));
}

bool FoldScheme::fits() const {
  return sample_elements() * backend.sum_bytes() <= 2 * kMostBytes;
}

double FoldScheme::sample_elements() const {
  const double window = volume(axes, &ChunkedAxis::window);
  const double chunk = volume(axes, &ChunkedAxis::cells);
  return window * conv.out_channels() +
         conv.in_channels() * (chunk + (columns ? window * conv.taps() : chunk));
}

Index FoldScheme::task_channels(Index channels, Along way) const {
  const Index granule = way == Along::channels ? 4 * kLineFloats : 1;
  return std::min(channels, round_up(ceil_div(channels, kMostTasks), granule));
}

Pitches FoldScheme::buffer(Along way, Index count, const Index3& cells, Index channels) const {
  if (way == Along::channels) return Pitches::of_pixels(count, cells, channels);
  // Rows with no gaps, so that the smaller problem can join them.
  Pitches planes = Pitches::of_pixels(1, cells, 1);
  planes.channel = odd_pitch(planes.elements);
  planes.sample = channels * planes.channel;
  planes.elements = count * planes.sample;
  return planes;
}

Pitches FoldScheme::window_pitches() const {
  return buffer(window_along(), samples, sizes(&ChunkedAxis::window), conv.out_channels());
}

Pitches FoldScheme::result_pitches() const {
  if (!columns) return buffer(along, samples, sizes(&ChunkedAxis::cells), conv.in_channels());
  return buffer(Along::channels, samples, sizes(&ChunkedAxis::window),
                conv.in_channels() * conv.taps());
}

Conv FoldScheme::inner() const {
  const auto addressing = [&](const Pitches& pitches) {
    return Addressing{backend.sums(), pitches.sample, pitches.channel, pitches.cell};
  };
  Conv smaller{.pass = Pass::grad_input,
               .batch = samples,
               .groups = conv.groups,
               .group_in = conv.group_in,
               .group_out = conv.group_out,
               .axes = {axes[0].inner(), axes[1].inner(), axes[2].inner()},
               .x = addressing(result_pitches()),
               .y = addressing(window_pitches()),
               .w_type = backend.sums()};
  if (!columns) return smaller;
  smaller.pass = Pass::forward;
  smaller.group_in = conv.group_out;
  smaller.group_out = conv.group_in * conv.taps();
  for (int a = 0; a < kAxes; ++a) smaller.axes[a] = {.size = axes[a].window()};
  std::swap(smaller.x, smaller.y);
  return smaller;
}

double FoldScheme::cycles(double inner_cycles) const {
  const double chunks = ceil_div(conv.batch, samples) * volume(axes, &ChunkedAxis::count);
  // Each buffer is written once and read once, the sums twice. Col2im moves one row of taps at a
  // time.
  const double traffic = 2.5 * samples * sample_elements() * cost::from_l3(backend.target());
  const Axis& width = conv.axes[2];
  const double run =
      width.dilation == 1 && width.kernel >= 4 ? std::min<Index>(width.kernel, backend.lanes()) : 1;
  const double col2im = columns ? result_pitches().elements / run * 2 * cost::kStore : 0;
  return chunks * (inner_cycles + traffic + col2im + 4 * cost::kRound);
}

}  // namespace faltung::detail
