// The tile kernel's portable twin.

// `first` counts rows from the start of the call's list.
HWY_NOINLINE void finish_tile(const TileCall& call, const TileSpec& spec, Index first, int rows,
                              const Vector* sums) {
  for (Index r = first; r < first + rows; ++r) {
    const TileRow& row = call.rows[r];
    for (Index column = 0; column < spec.columns; column += kLanes) {
      Vector sum = *sums++;
      if (call.start == TileStart::sums) {
        sum = hn::Add(sum, hn::LoadU(kFloats, call.sums + row.sums + column));
      } else if (call.start == TileStart::bias) {
        sum = hn::Add(
            sum, spec.bias_per_row ? splat(call.bias[r]) : hn::LoadU(kFloats, call.bias + column));
      }
      if (call.c == nullptr) {
        hn::StoreU(sum, kFloats, call.sums + row.sums + column);
        continue;
      }
      const Index count = spec.columns - column;
      if (spec.finish.residual) {
        sum = hn::Add(sum, load_part(call.residual + row.residual + column, count));
      }
      store_part(call.c + row.c + column, apply_curve(spec.finish.curve, call.curve, sum), count);
    }
  }
}

template <int kVectors, int kRows = kPortableTileRows>
void multiply_tile(const TileCall& call, const TileSpec& spec, Index first, Index rows) {
  if constexpr (kRows > 1) {
    if (rows < kRows) return multiply_tile<kVectors, kRows - 1>(call, spec, first, rows);
  }
  const float* a[kRows];
  Vector sums[kRows * kVectors];
#pragma GCC unroll 16
  for (int r = 0; r < kRows; ++r) a[r] = call.a + call.rows[first + r].a;
#pragma GCC unroll 16
  for (Vector& sum : sums) sum = hn::Zero(kFloats);

  for (Index s = 0; s < call.segment_count; ++s) {
    const TileSegment segment = call.segments[s];
    const float* b = call.b + segment.b * spec.b_step;
    for (Index k = 0, at = segment.a; k < segment.depth; ++k, at += spec.a_step, b += spec.b_step) {
#pragma GCC unroll 16
      for (int i = 0; i < kRows * kVectors; ++i) {
        sums[i] = hn::MulAdd(hn::Set(kFloats, load_float(a[i / kVectors] + at)),
                             hn::LoadU(kFloats, b + i % kVectors * kLanes), sums[i]);
      }
    }
  }

  // A copy, so that the sums above never have an address and stay in registers.
  Vector spilled[kRows * kVectors];
#pragma GCC unroll 16
  for (int i = 0; i < kRows * kVectors; ++i) spilled[i] = sums[i];
  finish_tile(call, spec, first, kRows, spilled);
}

void tile(TileCall& call, const TileSpec& spec) {
  static_assert(kPortableTileVectors == 2);
  for (Index first = 0; first < call.row_count;) {
    const Index rows = next_tile_rows(call.row_count - first, spec.rows);
    if (spec.columns > kLanes) {
      multiply_tile<2>(call, spec, first, rows);
    } else {
      multiply_tile<1>(call, spec, first, rows);
    }
    first += rows;
  }
}
