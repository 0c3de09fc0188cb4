#pragma once

#include <array>
#include <cmath>
#include <cstdint>
#include <string_view>

#include "faltung/view.hpp"

namespace faltung::fuzz {

// Turns bytes into arguments. Most bytes give an ordinary value, and zeros follow the last one, so
// that a call usually has one fault at most and gets past the checks for all others.
class Choices {
 public:
  explicit Choices(std::string_view bytes) : rest_(bytes) {}

  int below(int count) { return next() % count; }
  bool one_in(int count) { return below(count) == count - 1; }
  bool rarely() { return next() >= 254; }

  // From `low` to `high`, or rarely anything.
  Index number(Index low, Index high) {
    return rarely() ? extreme() : low + next() % (high - low + 1);
  }

  // The same, but extreme more often: sizes are where arithmetic goes wrong.
  Index size(Index low, Index high) { return next() >= 244 ? extreme() : number(low, high); }

  // Cut to an int, so also INT_MIN and INT_MAX.
  int enumerator(int count) { return static_cast<int>(number(0, count - 1)); }

  // Mostly the default.
  int seldom_enumerator(int count) { return one_in(4) ? enumerator(count) : 0; }

  double real(double usual) {
    constexpr std::array<double, 8> kOdd{0, -0.0, -1, 1e-44, 3e38, HUGE_VAL, -HUGE_VAL, NAN};
    return next() >= 240 ? kOdd[below(kOdd.size())] : usual;
  }

  // Near a power of two, of either sign.
  Index extreme() {
    const std::uint64_t power = std::uint64_t{1} << below(64);
    const std::uint64_t near = power + below(3) - 1;
    return static_cast<Index>(one_in(8) ? -near : near);
  }

 private:
  int next() {
    if (rest_.empty()) return 0;
    const auto byte = static_cast<unsigned char>(rest_.front());
    rest_.remove_prefix(1);
    return byte;
  }

  std::string_view rest_;
};

}  // namespace faltung::fuzz
