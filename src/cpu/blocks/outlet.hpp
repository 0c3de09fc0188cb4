#pragma once

#include "core/solver.hpp"
#include "cpu/blocks/copy.hpp"

namespace faltung::detail {

// How whole sums become outputs. Kernels finish and store them themselves where their vectors lie
// contiguous in the output and they know the activation. Otherwise they store into a buffer, which
// `drain` finishes and scatters while it is in the cache.
class Outlet {
 public:
  Outlet(const Conv& conv, Along along, bool may_store_in_place = true);

  bool in_place() const { return in_place_; }

  // The kernels' part.
  const Finish& finish() const { return finish_; }
  const CurveValues& curve() const { return curve_; }

  // Where kernels store `patch`, and its residual if they add that.
  Placed<float> target(const Patch& patch, const Operands& operands,
                       const Placed<float>& buffer) const;
  Placed<const float> residual(const Patch& patch, const Operands& operands) const;

  void drain(const Simd& simd, float* buffer, const Pitches& pitches, const Patch& patch,
             const Operands& operands) const;

  // Of draining `channels` channels of the largest box.
  double cycles(const BoxShape& shape, Index channels, int lanes) const;

 private:
  Along along_;
  Addressing y_;
  std::optional<Addressing> residual_;
  bool in_place_;
  Finish finish_;
  CurveValues curve_;
  Activation late_activation_;
};

}  // namespace faltung::detail
