// Lets the program link until src/cpu defines this. The linker takes that one as soon as it exists.
#include <limits>

#include "cpu/peak.hpp"

double faltung::detail::spin_multiply_adds(const Target& /*target*/) {
  return std::numeric_limits<double>::quiet_NaN();
}
