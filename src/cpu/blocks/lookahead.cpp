#include "cpu/blocks/lookahead.hpp"

#include "cpu/blocks/scratch.hpp"

namespace faltung::detail {

std::span<const float*> list_lines(const Conv& conv, const Inlet& inlet, const void* x,
                                   const Inlet::Request& request, std::span<const float*> lines) {
  // The first strand of each axis, which is nearly always the only one that adds lines.
  std::array<Stretch, kAxes> cells;
  std::array<Range, kAxes> present;
  for (int a = 0; a < kAxes; ++a) {
    cells[a] = inlet.cells(a).strand(conv.axes[a], request.box.axes[a], request.taps[a], 0);
    present[a] = inside(cells[a], conv.axes[a].size);
  }
  const Index pixel = conv.x.space[2] * cells[2].step;
  if (pixel <= 0 || present[2].empty()) return {};

  // Channels that share their lines are listed once, and so are pixels.
  const Index channel_step = conv.x.channel != 1 ? 1 : (conv.x.block ? 4 : kLineFloats);
  const Index step = std::max(pixel, kLineFloats);
  const Index row = present[2].size() * pixel;
  present[2].end = present[2].begin + 1;
  std::size_t count = 0;
  for (Index n = request.box.samples.begin; n < request.box.samples.end; ++n) {
    for (Index c = request.channels.begin; c < request.channels.end; c += channel_step) {
      for_each_index(present, [&](const Index3& i) {
        const Index3 at{cells[0].at(i[0]), cells[1].at(i[1]), cells[2].at(i[2])};
        const float* first = static_cast<const float*>(x) + conv.x.offset(n, c, at);
        for (Index w = 0; w < row && count < lines.size(); w += step) lines[count++] = first + w;
      });
    }
  }
  return lines.first(count);
}

}  // namespace faltung::detail
