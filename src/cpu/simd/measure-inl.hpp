// The kernels of the accuracy guard.

// Every float from 2^23 on is whole, and adding that much rounds a smaller one to a whole number.
template <bool kFractionsOnly>
HWY_INLINE Vector counted(Vector magnitude) {
  if constexpr (!kFractionsOnly) return magnitude;
  const Vector large = hn::Set(kTag, 0x1p23F);
  const auto fraction = hn::Ne(hn::Sub(hn::Add(magnitude, large), large), magnitude);
  return hn::IfThenElseZero(hn::And(fraction, hn::Lt(magnitude, large)), magnitude);
}

template <class D, class V>
HWY_INLINE void add_measures(D d, V magnitude, V energy, const Measures& to, Index at) {
  energy = hn::Add(energy, hn::Min(magnitude, hn::Set(d, kEnergyFloor)));
  hn::StoreU(hn::Add(magnitude, hn::LoadU(d, to.magnitudes + at)), d, to.magnitudes + at);
  hn::StoreU(hn::Add(energy, hn::LoadU(d, to.energies + at)), d, to.energies + at);
}

#if HWY_TARGET != HWY_SCALAR
template <class D>
HWY_INLINE auto add_quads(D /*d*/, hn::Vec<D> v) {
  if constexpr (kWidth<D> == kMeasuredPixels) {
    return v;
  } else {
    const hn::Half<D> half;
    return add_quads(half, hn::Add(hn::LowerHalf(half, v), hn::UpperHalf(half, v)));
  }
}

// Lane i is the sum of the lanes of v[i]. All four are added in the same order, so that a pixel's
// result does not depend on its place.
HWY_INLINE auto totals(const Vector (&v)[kMeasuredPixels]) {
  const auto fold = [](Vector a, Vector b) HWY_ATTR {
    return hn::Add(hn::InterleaveLower(kTag, a, b), hn::InterleaveUpper(kTag, a, b));
  };
  return add_quads(kTag, fold(fold(v[0], v[2]), fold(v[1], v[3])));
}
#endif

template <bool kFractionsOnly>
void measure_pixels_as(const PixelMeasure& call) {
  const auto [pixels, count, pitch, channels, magnitude_weights, energy_weights, to] = call;
  const Index last = (channels - 1) / kLanes * kLanes;
  const Vector all = hn::Not(hn::SignBit(kTag));
  const Vector some = hn::IfThenElseZero(hn::FirstN(kTag, channels - last), all);
  for (Index first = 0; first < count; first += kMeasuredPixels) {
    Vector magnitudes[kMeasuredPixels];
    Vector energies[kMeasuredPixels];
    for (Index p = 0; p < kMeasuredPixels; ++p) magnitudes[p] = energies[p] = hn::Zero(kTag);
    for (Index c = 0; c <= last; c += kLanes) {
      const Vector bits = c < last ? all : some;
      const Vector magnitude_weight = hn::LoadU(kTag, magnitude_weights + c);
      const Vector energy_weight = hn::LoadU(kTag, energy_weights + c);
#pragma GCC unroll 4
      for (Index p = 0; p < kMeasuredPixels; ++p) {
        const Vector x = hn::And(bits, hn::LoadU(kTag, pixels + (first + p) * pitch + c));
        const Vector weighted = hn::Mul(x, energy_weight);
        magnitudes[p] = hn::MulAdd(counted<kFractionsOnly>(x), magnitude_weight, magnitudes[p]);
        energies[p] = hn::MulAdd(weighted, weighted, energies[p]);
      }
    }
#if HWY_TARGET == HWY_SCALAR
    for (Index p = 0; p < kMeasuredPixels; ++p) {
      add_measures(kTag, magnitudes[p], energies[p], to, first + p);
    }
#else
    add_measures(hn::Full128<float>(), totals(magnitudes), totals(energies), to, first);
#endif
  }
}

template <bool kFractionsOnly>
void measure_columns_as(const ColumnMeasure& call) {
  const auto [first, columns, rows, pitch, to] = call;
  Vector bits = hn::Not(hn::SignBit(kTag));
  for (Index at = 0; at < columns; at += kLanes) {
    if (columns - at < kLanes) bits = hn::IfThenElseZero(hn::FirstN(kTag, columns - at), bits);
    Vector magnitude = hn::Zero(kTag);
    Vector energy = hn::Zero(kTag);
    for (Index row = 0; row < rows; ++row) {
      const Vector x = hn::And(bits, hn::LoadU(kTag, first + row * pitch + at));
      magnitude = hn::Add(magnitude, counted<kFractionsOnly>(x));
      energy = hn::MulAdd(x, x, energy);
    }
    add_measures(kTag, magnitude, energy, to, at);
  }
}

inline void measure_pixels(const PixelMeasure& call) {
  (call.to.fractions_only ? measure_pixels_as<true> : measure_pixels_as<false>)(call);
}

inline void measure_columns(const ColumnMeasure& call) {
  (call.to.fractions_only ? measure_columns_as<true> : measure_columns_as<false>)(call);
}

template <Index kVectors>
HWY_INLINE Vector measure_products_at(const ProductMeasure& call, Index at) {
  Vector sums[kVectors];
#pragma GCC unroll 4
  for (Vector& sum : sums) sum = hn::Zero(kTag);
  for (Index point = 0; point < call.points; ++point) {
    const Vector weight = hn::Set(kTag, call.scale * call.weights[point]);
    const float* source = call.products + point * call.point_pitch + at;
#pragma GCC unroll 4
    for (Index v = 0; v < kVectors; ++v) {
      const Vector weighted = hn::Mul(weight, hn::LoadU(kTag, source + v * kLanes));
      sums[v] = hn::MulAdd(weighted, weighted, sums[v]);
    }
  }
#pragma GCC unroll 4
  for (Index v = 1; v < kVectors; ++v) sums[0] = hn::Max(sums[0], sums[v]);
  return sums[0];
}

inline float measure_products(const ProductMeasure& call) {
  Vector largest = hn::Zero(kTag);
  Index at = 0;
  for (; at + 4 * kLanes <= call.channels; at += 4 * kLanes) {
    largest = hn::Max(largest, measure_products_at<4>(call, at));
  }
  for (; at < call.channels; at += kLanes) {
    largest = hn::Max(largest, measure_products_at<1>(call, at));
  }
  return hn::GetLane(hn::MaxOfLanes(kTag, largest));
}

template <Index kVectors>
HWY_INLINE void sum_stencil_at(const StencilSum& call, Index at) {
  Vector sums[kVectors];
#pragma GCC unroll 8
  for (Vector& sum : sums) sum = hn::Zero(kTag);
  for (Index term = 0; term < call.terms; ++term) {
    const Vector weight = hn::Set(kTag, call.weights[term]);
    const float* source = call.from + at + call.offsets[term];
#pragma GCC unroll 8
    for (Index v = 0; v < kVectors; ++v) {
      sums[v] = hn::MulAdd(hn::LoadU(kTag, source + v * kLanes), weight, sums[v]);
    }
  }
  float* const to = call.to + at;
#pragma GCC unroll 8
  for (Index v = 0; v < kVectors; ++v) hn::StoreU(sums[v], kTag, to + v * kLanes);
}

// Eight sums hide the latency of a multiply-add, and four waste less on a short row.
inline void sum_stencil(const StencilSum& call) {
  static_assert(4 * kLanes <= kStencilOverrun);
  Index at = 0;
  for (; call.count - at > 4 * kLanes; at += 8 * kLanes) sum_stencil_at<8>(call, at);
  if (at < call.count) sum_stencil_at<4>(call, at);
}
