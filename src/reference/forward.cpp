// y[n, k, o] = sum over taps t and channels c of k's group of w[k, c, t] * x[n, c, source(o, t)]

#include "reference/epilogue.hpp"
#include "reference/factors.hpp"
#include "reference/grid.hpp"
#include "reference/passes.hpp"
#include "reference/sums.hpp"
#include "reference/taps.hpp"
#include "runtime/interrupt.hpp"

namespace faltung::detail::reference {
namespace {

// Some channels of one group, along part of one row of y.
struct Tile {
  Index n;
  Index g;
  Range channels;
  Index3 first;
  Index width;
};

void compute(const Conv& conv, const Operands& operands, const Tile& tile) {
  const Taps taps(conv, operands.packed);
  const Index3 kernel = kernel_of(conv);
  const Range outputs{tile.first[2], tile.first[2] + tile.width};
  Sums<kTaskChannels * kTaskWidth> sums(tile.channels.size() * tile.width);
  Strip x{};

  for (Index t2 = 0; t2 < kernel[2] && !interrupted(); ++t2) {
    const StripReader reader(conv, operands.input, outputs, t2);
    for (Index t01 = 0; t01 < kernel[0] * kernel[1]; ++t01) {
      const Index3 tap{t01 / kernel[1], t01 % kernel[1], t2};
      for (Index c = 0; c < conv.group_in; ++c) {
        reader.read(tile.n, tile.g * conv.group_in + c, tile.first, tap, x);
        const double* w = taps.row(tile.g, tap, c) + tile.channels.begin;
        double* sum = sums.next();
        for (Index k = 0; k < tile.channels.size(); ++k, sum += tile.width) {
          for (Index j = 0; j < tile.width; ++j) sum[j] += w[k] * x[j];
        }
      }
    }
  }

  for (Index k = 0; k < tile.channels.size(); ++k) {
    const Index channel = tile.g * conv.group_out + tile.channels.begin + k;
    for (Index j = 0; j < tile.width; ++j) {
      finish(conv, operands, tile.n, channel, {tile.first[0], tile.first[1], outputs.begin + j},
             sums[k * tile.width + j]);
    }
  }
}

}  // namespace

void forward(const Conv& conv, const Operands& operands, Team& team) {
  const Index3 outputs = conv.outputs();
  const std::array tiles{conv.groups, ceil_div(conv.group_out, kTaskChannels),
                         conv.batch,  outputs[0],
                         outputs[1],  ceil_div(outputs[2], kTaskWidth)};
  for_each_point(team, tiles, [&](const auto& point) {
    const auto [g, channels, n, slice, row, strip] = point;
    const Range columns = piece(strip, kTaskWidth, outputs[2]);
    compute(conv, operands,
            {.n = n,
             .g = g,
             .channels = piece(channels, kTaskChannels, conv.group_out),
             .first = {slice, row, columns.begin},
             .width = columns.size()});
  });
}

}  // namespace faltung::detail::reference
