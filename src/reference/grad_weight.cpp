// w[k, c, t] = sum over samples n and outputs o of y[n, k, o] * x[n, c, source(o, t)]
// bias[k]    = sum over samples n and outputs o of y[n, k, o]

#include "reference/factors.hpp"
#include "reference/grid.hpp"
#include "reference/passes.hpp"
#include "reference/sums.hpp"
#include "runtime/interrupt.hpp"

namespace faltung::detail::reference {
namespace {

// Some input channels of one group, for one of its output channels and one tap.
struct Cells {
  Index g;
  Index k;
  Range channels;
  Index3 tap;
};

void sum_weights(const Conv& conv, const Operands& operands, const Cells& cells) {
  const Factors y(operands.grad_y, conv.y.type, 0, conv.compute);
  const Index3 outputs = conv.outputs();
  const Index3 rows{conv.batch, outputs[0], outputs[1]};
  Sums<kTaskChannels> sums(cells.channels.size());
  Strip x{};

  for (Index strip = 0; strip < ceil_div(outputs[2], kTaskWidth); ++strip) {
    const Range columns = piece(strip, kTaskWidth, outputs[2]);
    const StripReader reader(conv, operands.input, columns, cells.tap[2]);
    for (Index r = 0; r < rows[0] * rows[1] * rows[2]; ++r) {
      if (interrupted()) return;
      const auto [n, slice, row] = unflatten(r, rows);
      const Index3 first{slice, row, columns.begin};
      const Index start = conv.y.offset(n, cells.g * conv.group_out + cells.k, first);
      double* const sum = sums.next();
      for (Index c = 0; c < cells.channels.size(); ++c) {
        reader.read(n, cells.g * conv.group_in + cells.channels.begin + c, first, cells.tap, x);
        double dot = 0;
        for (Index j = 0; j < columns.size(); ++j) dot += y[start + j * conv.y.space[2]] * x[j];
        sum[c] += dot;
      }
    }
  }

  const Filter& w = operands.filter;
  for (Index c = 0; c < cells.channels.size(); ++c) {
    const Index offset = w.offset(cells.g, cells.k, cells.channels.begin + c, cells.tap);
    store_element(w.data, w.type, offset, sums[c]);
  }
}

// Nothing is multiplied here, so y is not rounded to the compute type.
void sum_bias(const Conv& conv, const Operands& operands, Index k) {
  const Factors y(operands.grad_y, conv.y.type, 0, std::nullopt);
  const Index3 outputs = conv.outputs();
  const Index3 rows{conv.batch, outputs[0], outputs[1]};
  Sums<1> sum;
  for (Index r = 0; r < rows[0] * rows[1] * rows[2] && !interrupted(); ++r) {
    const auto [n, slice, row] = unflatten(r, rows);
    for (Index j = 0; j < outputs[2]; ++j) *sum.next() += y[conv.y.offset(n, k, {slice, row, j})];
  }
  const ChannelValues& bias = operands.filter.bias;
  store_element(bias.data, bias.type, k * bias.stride, sum[0]);
}

}  // namespace

void grad_weight(const Conv& conv, const Operands& operands, Team& team) {
  const std::array grid{conv.groups, ceil_div(conv.group_in, kTaskChannels), conv.group_out,
                        conv.taps()};
  for_each_point(team, grid, [&](const auto& point) {
    const auto [g, channels, k, t] = point;
    sum_weights(
        conv, operands,
        {g, k, piece(channels, kTaskChannels, conv.group_in), unflatten(t, kernel_of(conv))});
  });
  if (operands.filter.bias.data == nullptr) return;
  team.for_each(conv.out_channels(), [&](Index k, std::byte*) { sum_bias(conv, operands, k); });
}

}  // namespace faltung::detail::reference
