// The dot kernel's portable twin, which loads every input for each tap that meets it.

HWY_INLINE void add_masked(Vector sum, const std::int32_t* mask, float* to) {
  const Vector kept = hn::BitCast(kFloats, hn::LoadU(hn::RebindToSigned<Floats>(), mask));
  hn::StoreU(hn::Add(hn::And(sum, kept), hn::LoadU(kFloats, to)), kFloats, to);
}

template <int kSums = kPortableDotSums>
void dot(DotCall& call, const DotSpec& spec) {
  if constexpr (kSums > 1) {
    if (spec.lines * spec.taps < kSums) return dot<kSums - 1>(call, spec);
  }
  const float* x[kSums];
  for (int s = 0; s < kSums; ++s) {
    x[s] = call.x + call.lines[s / spec.taps] + s % spec.taps * spec.tap_step;
  }
  Vector sums[kSums];
#pragma GCC unroll 16
  for (Vector& sum : sums) sum = hn::Zero(kFloats);

  for (Index run = 0; run < call.runs; ++run) {
    for (Index i = 0; i < call.count; ++i) {
      const Vector y = hn::LoadU(kFloats, call.y + run * call.y_run + i * spec.y_step);
      const Index at = run * call.x_run + i * spec.x_step;
#pragma GCC unroll 16
      for (int s = 0; s < kSums; ++s) {
        sums[s] = hn::MulAdd(y, hn::LoadU(kFloats, x[s] + at), sums[s]);
      }
    }
  }
#pragma GCC unroll 16
  for (Index s = 0; s < kSums; ++s) add_masked(sums[s], call.mask, call.sums + s * kLanes);
}

void add_up(const DotCall& call, Index y_step) {
  constexpr int kChains = 4;  // hides the latency of an addition
  Vector sums[kChains];
#pragma GCC unroll 16
  for (Vector& sum : sums) sum = hn::Zero(kFloats);

  for (Index run = 0; run < call.runs; ++run) {
    const float* y = call.y + run * call.y_run;
    Index i = 0;
    for (; i + kChains <= call.count; i += kChains) {
#pragma GCC unroll 16
      for (int s = 0; s < kChains; ++s) {
        sums[s] = hn::Add(sums[s], hn::LoadU(kFloats, y + (i + s) * y_step));
      }
    }
    for (; i < call.count; ++i) sums[0] = hn::Add(sums[0], hn::LoadU(kFloats, y + i * y_step));
  }
  add_masked(hn::Add(hn::Add(sums[0], sums[1]), hn::Add(sums[2], sums[3])), call.mask, call.sums);
}
