// Which cell a tap of an output reads, and which outputs read a cell.
#pragma once

#include "gpu/kernels/runs.hpp"

namespace faltung::detail::gpu {

struct Pixel {
  Index sample;
  int at[kAxes];
};

FALTUNG_DEVICE Pixel pixel_at(const Raster& raster, Index number) {
  Pixel pixel;
  FALTUNG_UNROLL for (int a = kAxes - 1; a >= 0; --a) {
    pixel.at[a] = take_int(number, raster.sizes[a]);
  }
  pixel.sample = number;
  return pixel;
}

FALTUNG_DEVICE Index offset_of(const TensorSpec& tensor, const Pixel& pixel) {
  Index offset = pixel.sample * tensor.batch;
  FALTUNG_UNROLL for (int a = 0; a < kAxes; ++a) offset += pixel.at[a] * tensor.space[a];
  return offset;
}

FALTUNG_DEVICE bool is_inside(const AxisSpec& axis, int at) {
  return static_cast<unsigned>(at) < static_cast<unsigned>(axis.size);
}

// The cell that shows at `at`, for a border that is not filled.
FALTUNG_DEVICE int unpad(const AxisSpec& axis, Border border, int at) {
  if (border == Border::replicated) return clamped(at, 0, axis.size - 1);
  int distance = at < 0 ? ~at : at;
  const int rest = take_digit(distance, axis.period);
  const int phase = at < 0 ? value_of(axis.period) - 1 - rest : rest;
  return phase < axis.size ? phase : axis.mirror - phase;
}

// What an output pixel, or a tap with some channels, adds to the place of a read. Tables of these
// in shared memory take the divisions out of the inner loops.
struct alignas(16) Reach {
  int at[kAxes];
  int count;  // of channels; zero beyond the matrix
  Index offset;
  Index channel;
};

// For a row or column beyond the matrix: whatever is added to it lies outside the tensor.
FALTUNG_DEVICE Reach nowhere() {
  return {{-(1 << 30), 0, 0}, 0, 0, 0};
}

FALTUNG_DEVICE Reach reach_of_pixel(const TensorSpec& tensor, const Windows& windows,
                                    Pixel output) {
  FALTUNG_UNROLL for (int a = 0; a < kAxes; ++a) {
    output.at[a] = output.at[a] * value_of(windows.axes[a].stride) - windows.axes[a].pad_begin;
  }
  return {{output.at[0], output.at[1], output.at[2]}, kRun, offset_of(tensor, output), 0};
}

FALTUNG_DEVICE Reach reach_of_tap(const TensorSpec& tensor, const Windows& windows, int tap) {
  Pixel cell{};
  FALTUNG_UNROLL for (int a = kAxes - 1; a >= 0; --a) {
    cell.at[a] = take_digit(tap, windows.axes[a].kernel) * value_of(windows.axes[a].dilation);
  }
  return {{cell.at[0], cell.at[1], cell.at[2]}, kRun, offset_of(tensor, cell), 0};
}

FALTUNG_DEVICE Reach operator+(const Reach& a, const Reach& b) {
  return {{a.at[0] + b.at[0], a.at[1] + b.at[1], a.at[2] + b.at[2]},
          lesser(a.count, b.count),
          a.offset + b.offset,
          a.channel + b.channel};
}

FALTUNG_DEVICE bool is_inside(const Windows& windows, const Reach& read) {
  bool inside = true;
  FALTUNG_UNROLL for (int a = 0; a < kAxes; ++a) inside &= is_inside(windows.axes[a], read.at[a]);
  return inside;
}

// Moves a read in the padding to the cell that shows there. False if it reads the fill instead.
FALTUNG_DEVICE bool resolve(const TensorSpec& tensor, const Windows& windows, Reach& read) {
  const bool inside = is_inside(windows, read);
  if (inside || windows.border == Border::filled) return inside;
  FALTUNG_UNROLL for (int a = 0; a < kAxes; ++a) {
    const int cell = unpad(windows.axes[a], windows.border, read.at[a]);
    read.offset += (Index{cell} - read.at[a]) * tensor.space[a];
  }
  return true;
}

// Calls visit(output, tap) for each pair that reads cell `index`, always in the same order.
template <class Visit>
FALTUNG_DEVICE void for_each_reader(const AxisSpec& axis, Border border, int index,
                                    const Visit& visit) {
  // The cell shows in its own place, and perhaps in the padding on either side.
  const bool echoes = border != Border::filled;
  const int end = echoes ? axis.size + greater(axis.pad_end, 0) : index + 1;
  int at = echoes && axis.pad_begin > 0 ? -axis.pad_begin : index;
  FALTUNG_ROLLED for (; at < end; at = at == index ? axis.size : (at == -1 ? index : at + 1)) {
    const int cell = at + axis.pad_begin;
    if (cell < 0 || (at != index && unpad(axis, border, at) != index)) continue;
    int output = lesser(quotient(cell, axis.stride), axis.output - 1);
    FALTUNG_ROLLED while (output >= 0) {
      int tap = cell - output * value_of(axis.stride);
      if (tap >= axis.extent) break;
      const bool hits = take_digit(tap, axis.dilation) == 0;
      if (hits) visit(output, tap);
      output -= hits ? axis.reader_step : 1;
    }
  }
}

// The same over all axes: visit(const Pixel& output, int tap), with the taps numbered as one.
template <class Visit>
FALTUNG_DEVICE void for_each_reader(const Windows& windows, const Pixel& cell, const Visit& visit) {
  const AxisSpec(&axes)[kAxes] = windows.axes;
  for_each_reader(axes[0], windows.border, cell.at[0], [&](int slice, int t0) {
    for_each_reader(axes[1], windows.border, cell.at[1], [&](int row, int t1) {
      for_each_reader(axes[2], windows.border, cell.at[2], [&](int column, int t2) {
        visit(Pixel{cell.sample, {slice, row, column}},
              (t0 * value_of(axes[1].kernel) + t1) * value_of(axes[2].kernel) + t2);
      });
    });
  });
}

FALTUNG_DEVICE int count_taps(const Windows& windows) {
  return value_of(windows.axes[0].kernel) * value_of(windows.axes[1].kernel) *
         value_of(windows.axes[2].kernel);
}

}  // namespace faltung::detail::gpu
