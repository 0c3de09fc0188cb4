// Conversions between f32 and the 16-bit floats. Highway's own are right only for f16, and only
// from AVX2 on: the others may truncate, or know neither infinity nor NaN.

constexpr std::int32_t kFloatInfinity = 0x7f800000;
constexpr std::int32_t kHalfInfinity = 0x7c00;
constexpr std::int32_t kHalfRebias = (127 - 15) << 23;
constexpr int kHalfDropped = 13;  // fraction bits that only f32 has

// A vector of f32 or f64 from memory that holds kType.
template <DType kType, class D>
HWY_INLINE hn::Vec<D> load_wide(D d, const std::byte* from) {
  if constexpr (size_of(kType) > 2) {
    return hn::LoadU(d, reinterpret_cast<const hn::TFromD<D>*>(from));
  } else {
    const hn::RebindToSigned<D> di;
    const hn::Rebind<std::uint16_t, D> shorts;
    const auto packed = hn::LoadU(shorts, reinterpret_cast<const std::uint16_t*>(from));
    const auto bits = hn::PromoteTo(di, packed);
    const auto upper = hn::BitCast(d, hn::ShiftLeft<16>(bits));
    if constexpr (kType == DType::bf16) return upper;
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
    return hn::PromoteTo(d, hn::BitCast(hn::Rebind<hwy::float16_t, D>(), packed));
#else
    const auto magnitude = hn::And(bits, hn::Set(di, 0x7fff));
    const auto scaled = hn::BitCast(d, hn::ShiftLeft<kHalfDropped>(magnitude));
    const auto finite = hn::BitCast(di, hn::Mul(scaled, hn::Set(d, 0x1p112F)));
    const auto special = hn::Gt(magnitude, hn::Set(di, kHalfInfinity - 1));
    const auto wide = hn::Or(finite, hn::IfThenElseZero(special, hn::Set(di, kFloatInfinity)));
    return hn::CopySignToAbs(hn::BitCast(d, wide), upper);
#endif
  }
}

// Drops the low bits, rounding to nearest even.
template <int kBits, class D>
HWY_INLINE hn::Vec<D> round_off(D d, hn::Vec<D> bits) {
  const auto odd = hn::And(hn::ShiftRight<kBits>(bits), hn::Set(d, 1));
  return hn::ShiftRight<kBits>(hn::Add(hn::Add(bits, odd), hn::Set(d, (1 << (kBits - 1)) - 1)));
}

// The short form of a magnitude that is not NaN.
template <DType kType, class D>
HWY_INLINE hn::Vec<D> narrow_magnitude(D d, hn::Vec<D> bits) {
  if constexpr (kType == DType::bf16) {
    return round_off<16>(d, bits);
  } else {
    const auto normal = round_off<kHalfDropped>(d, hn::Sub(bits, hn::Set(d, kHalfRebias)));
    // The last place of 0.5 is that of a subnormal f16, so the addition does the rounding.
    const hn::Rebind<float, D> floats;
    const auto half = hn::Set(floats, 0.5F);
    const auto shifted = hn::BitCast(d, hn::Add(hn::BitCast(floats, bits), half));
    return hn::IfThenElse(hn::Lt(bits, hn::Set(d, kHalfRebias + (1 << 23))),
                          hn::Sub(shifted, hn::BitCast(d, half)),
                          hn::Min(normal, hn::Set(d, kHalfInfinity)));
  }
}

template <DType kType>
void narrow(const float* from, std::uint16_t* to, Index count) {
  const hn::RebindToSigned<Floats> d;
  const hn::Rebind<std::uint16_t, Floats> shorts;
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
  if constexpr (kType == DType::f16) {
    const hn::Rebind<hwy::float16_t, Floats> halves;
    for (Index i = 0; i < count; i += kLanes) {
      const auto rounded = hn::DemoteTo(halves, hn::LoadU(kFloats, from + i));
      hn::StoreU(hn::BitCast(shorts, rounded), shorts, to + i);
    }
    return;
  }
#endif
  const auto infinity = hn::Set(d, kFloatInfinity);
  const auto nan = hn::Set(d, kType == DType::bf16 ? 0x7fc0 : 0x7e00);
  for (Index i = 0; i < count; i += kLanes) {
    const auto bits = hn::BitCast(d, hn::LoadU(kFloats, from + i));
    const auto magnitude = hn::And(bits, hn::Set(d, 0x7fffffff));
    const auto rounded = narrow_magnitude<kType>(d, hn::Min(magnitude, infinity));
    const auto sign = hn::And(hn::ShiftRight<16>(bits), hn::Set(d, 0x8000));
    const auto result = hn::Or(hn::IfThenElse(hn::Gt(magnitude, infinity), nan, rounded), sign);
    hn::StoreU(hn::DemoteTo(shorts, result), shorts, to + i);
  }
}

inline Narrower narrower_to(DType target) {
  return target == DType::f16 ? narrow<DType::f16> : narrow<DType::bf16>;
}
