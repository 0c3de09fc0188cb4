#include "reference/taps.hpp"

#include "core/element.hpp"
#include "reference/factors.hpp"
#include "reference/grid.hpp"

namespace faltung::detail::reference {
namespace {

Index channels_read(const Conv& conv) {
  return conv.pass == Pass::forward ? conv.group_in : conv.group_out;
}

Index channels_written(const Conv& conv) {
  return conv.pass == Pass::forward ? conv.group_out : conv.group_in;
}

}  // namespace

double channel_value(const ChannelValues& values, Index channel, double if_absent) {
  if (values.data == nullptr) return if_absent;
  return load_element(values.data, values.type, channel * values.stride);
}

Index Taps::bytes(const Conv& conv) {
  return conv.out_channels() * conv.group_in * conv.taps() * size_of(DType::f64);
}

void Taps::pack(const Conv& conv, const Filter& filter, std::byte* packed, Team& team) {
  const Index read = channels_read(conv);
  const Index written = channels_written(conv);
  for_each_point(team, std::array{conv.groups, conv.taps(), read}, [&](const Index3& point) {
    const auto [g, t, from] = point;
    const Index3 tap = unflatten(t, kernel_of(conv));
    const Index row = ((g * conv.taps() + t) * read + from) * written;
    for (Index to = 0; to < written; ++to) {
      const Index offset = conv.pass == Pass::forward ? filter.offset(g, to, from, tap)
                                                      : filter.offset(g, from, to, tap);
      const double stored = load_element(filter.data, filter.type, offset);
      const double zero_point = channel_value(filter.zero_point, g * written + to, 0);
      store_element(packed, DType::f64, row + to, to_factor(stored, zero_point, conv.compute));
    }
  });
}

Taps::Taps(const Conv& conv, const std::byte* packed)
    : values_(reinterpret_cast<const double*>(packed)),
      kernel_(kernel_of(conv)),
      read_(channels_read(conv)),
      written_(channels_written(conv)) {}

}  // namespace faltung::detail::reference
