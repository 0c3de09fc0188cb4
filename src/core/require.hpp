// Refusing bad arguments, and arithmetic on sizes that may be absurd.
#pragma once

#include <string_view>

#include "core/message.hpp"
#include "core/names.hpp"
#include "faltung/error.hpp"

namespace faltung::detail {

// The most that any one size, stride, dilation or padding may be.
inline constexpr Index kMaxSize = Index{1} << 48;

// The most bytes that a tensor may span, padding included. The seven spare bits let a solver add a
// few offsets, or widen the elements, without a thought for overflow.
inline constexpr Index kMaxBytes = Index{1} << 56;

template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void reject(const Parts&... parts) {
  throw InvalidArgument(concat(parts...));
}

inline void require_between(std::string_view what, Index value, Index low, Index high = kMaxSize) {
  if (value < low) reject(what, " is ", value, "; it must be at least ", low);
  if (value > high) reject(what, " is ", value, "; it must be at most ", high);
}

template <class Enum>
void require_enumerator(std::string_view what, Enum value) {
  const auto last = static_cast<Index>(names<Enum>().size()) - 1;
  require_between(what, static_cast<Index>(value), 0, last);
}

// A count that sticks at kHuge where it would overflow, so one comparison at the end is enough.
class Magnitude {
 public:
  static constexpr Index kHuge = (Index{1} << 62) - 1;

  // Drops the sign.
  constexpr Magnitude(Index value)
      : value_(value < -kHuge || value > kHuge ? kHuge : std::max(value, -value)) {}

  constexpr Index value() const { return value_; }

  friend constexpr Magnitude operator+(Magnitude a, Magnitude b) { return a.value_ + b.value_; }
  friend constexpr Magnitude operator*(Magnitude a, Magnitude b) {
    Index product = 0;
    return __builtin_mul_overflow(a.value_, b.value_, &product) ? kHuge : product;
  }

 private:
  Index value_;
};

}  // namespace faltung::detail
