// Multiply-adds with nothing else to do.

double spin_multiply_adds() {
  constexpr int kChains = 12;  // more than latency times ports on any processor we know
  constexpr int kTurns = 50'000;
  volatile float opaque = 0.5F;
  const Vector half = hn::Set(kTag, opaque);
  Vector sums[kChains];
#pragma GCC unroll 12
  for (int i = 0; i < kChains; ++i) sums[i] = splat(half, i + 2);
  for (int turn = 0; turn < kTurns; ++turn) {
#pragma GCC unroll 12
    for (Vector& sum : sums) sum = hn::MulAdd(sum, half, half);
  }
#pragma GCC unroll 12
  for (const Vector& sum : sums) opaque = hn::GetLane(sum);
  return 2.0 * kChains * kTurns * kLanes;
}
