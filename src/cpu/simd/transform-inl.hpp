// The transform kernel's portable twin.

template <int kColumns = kMaxPoints>
void transform(TransformCall& call, const TransformSpec& spec) {
  if constexpr (kColumns > 1) {
    if (spec.matrix.columns < kColumns) return transform<kColumns - 1>(call, spec);
  }
  const Index outputs = spec.finishes ? call.outputs : spec.matrix.rows;
  Vector fault = hn::Zero(kFloats);
  for (Index repeat = 0; repeat < call.repeats; ++repeat) {
    for (Index at = 0; at < call.vectors * kLanes; at += kLanes) {
      const auto place = [&](const auto& grid, Index i) {
        return grid.data + repeat * grid.repeat + i * grid.value + at;
      };
      Vector line[kColumns];
#pragma GCC unroll 8
      for (int c = 0; c < kColumns; ++c) line[c] = hn::LoadU(kFloats, place(call.from, c));

      for (Index row = 0; row < outputs; ++row) {
        Vector sum = hn::Zero(kFloats);
#pragma GCC unroll 8
        for (int c = 0; c < kColumns; ++c) {
          sum = hn::MulAdd(hn::Set(kFloats, spec.matrix.at[row][c]), line[c], sum);
        }
        if (!spec.finishes) {
          hn::StoreU(sum, kFloats, place(call.to, row));
          continue;
        }
        fault = hn::Or(fault, hn::Sub(sum, sum));
        sum = hn::Add(sum, hn::LoadU(kFloats, call.bias + at));
        if (spec.finish.residual) {
          sum = hn::Add(sum, load_part(place(call.residual, row), spec.store_lanes));
        }
        store_part(place(call.to, row), apply_curve(spec.finish.curve, call.curve, sum),
                   spec.store_lanes);
      }
    }
  }
  if (!hn::AllTrue(kFloats, hn::Eq(fault, fault))) call.faults[0] = 1;
}
