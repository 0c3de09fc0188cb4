// The vector type of this target, and the loads and stores that the kernels share.

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::ScalableTag<float>;
using Vector = hn::Vec<Floats>;

constexpr Floats kFloats;
constexpr int kLanes = static_cast<int>(hn::MaxLanes(kFloats));

// The caller's tensors need not be aligned even to a float.
HWY_INLINE float load_float(const float* from) {
  float value = 0;
  std::memcpy(&value, static_cast<const void*>(from), sizeof value);
  return value;
}

HWY_INLINE void store_float(float* to, float value) {
  std::memcpy(static_cast<void*>(to), &value, sizeof value);
}

// Through a buffer, since masked accesses can fault before AVX2 and on NEON.
HWY_INLINE Vector load_part(const float* from, Index count) {
  if (count >= kLanes) return hn::LoadU(kFloats, from);
  float part[kLanes] = {};
  std::memcpy(part, static_cast<const void*>(from), count * sizeof(float));
  return hn::LoadU(kFloats, part);
}

HWY_INLINE void store_part(float* to, Vector v, Index count) {
  if (count >= kLanes) return hn::StoreU(v, kFloats, to);
  float part[kLanes];
  hn::StoreU(v, kFloats, part);
  std::memcpy(static_cast<void*>(to), part, count * sizeof(float));
}
