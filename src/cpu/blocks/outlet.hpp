#pragma once

#include "core/solver.hpp"
#include "cpu/backend.hpp"
#include "cpu/blocks/copy.hpp"

namespace faltung::detail {

// How whole sums become outputs. Kernels finish and store them themselves where their vectors lie
// contiguous in the output and they know the activation. Otherwise they store into a buffer of
// sums, which `drain` finishes and scatters while it is in the cache.
class Outlet {
 public:
  // The most that kernels can do.
  enum class Kernels { store, finish, nothing };

  Outlet(const Backend& backend, const Conv& conv, Along along, Kernels kernels = Kernels::store);

  bool in_place() const { return in_place_; }

  // The kernels' part.
  const Finish& finish() const { return finish_; }
  const CurveValues& curve() const { return curve_; }

  // Where kernels store `patch`, and where they find their side operand if they have one.
  Placed target(const Patch& patch, const Operands& operands, const Placed& buffer) const;
  ConstPlaced side(const Patch& patch, const Operands& operands) const;
  Pitches side_pitches(const std::array<Stretch, kAxes>& axes) const;

  void drain(const Placed& buffer, const Patch& patch, const Operands& operands) const;

  // Of draining `channels` channels of the largest box.
  double cycles(const BoxShape& shape, Index channels) const;

 private:
  Backend backend_;
  Along along_;
  Addressing y_;
  std::optional<Addressing> residual_;
  bool in_place_;
  Finish finish_;
  CurveValues curve_;
  Activation late_activation_;
};

}  // namespace faltung::detail
