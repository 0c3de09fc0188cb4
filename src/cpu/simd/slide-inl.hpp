// The slide kernel's portable twin. Its shape is not known when it is compiled, so it keeps only the
// sums in registers, and takes one filter at a time.

template <class Float>
HWY_INLINE Float* cell_of(const SlideGrid<Float>& grid, Index repeat, Index output, Index filter) {
  return grid.data + repeat * grid.repeat + output * grid.output + filter * grid.filter;
}

HWY_NOINLINE void finish_slide(const SlideCall& call, const SlideSpec& spec, Index repeat,
                               Index filter, const Vector* sums) {
  for (Index output = 0; output < call.outputs; ++output) {
    Vector sum =
        hn::Add(sums[output], hn::LoadU(kFloats, cell_of(call.start, repeat, output, filter)));
    float* y = cell_of(call.y, repeat, output, filter);
    if (call.finished == 0) {
      hn::StoreU(sum, kFloats, y);
      continue;
    }
    if (spec.finish.residual) {
      const float* residual = cell_of(call.residual, repeat, output, filter);
      sum = hn::Add(sum, load_part(residual, spec.store_lanes));
    }
    store_part(y, apply_curve(spec.finish.curve, call.curve, sum), spec.store_lanes);
  }
}

HWY_INLINE Vector load_input(const float* x, const SlideSpec& spec, const std::int32_t* shuffle) {
  if (spec.input == SlideSpec::Input::broadcast) return hn::Set(kFloats, load_float(x));
  const Vector v = load_part(x, spec.load_lanes);
  return spec.shuffles() ? hn::TableLookupLanes(v, hn::SetTableIndices(kFloats, shuffle)) : v;
}

// kPlain: every input is one whole vector.
template <bool kPlain>
void slide_filter(const SlideCall& call, const SlideSpec& spec, Index repeat, Index filter) {
  const Index weight_size = spec.scalar_weights ? 1 : kLanes;
  const Index outputs = call.outputs;
  Vector sums[kPortableSlideOutputs];
#pragma GCC unroll 16
  for (Vector& sum : sums) sum = hn::Zero(kFloats);

  for (Index c = 0; c < call.chunk_count; ++c) {
    const SlideChunk chunk = call.chunks[c];
    for (Index l = 0; l < call.line_count; ++l) {
      const SlideLine line = call.lines[l];
      const float* x = call.x + repeat * call.x_repeat + chunk.x + line.x;
      const float* w = call.w + repeat * call.w_repeat + chunk.w + line.w + filter * weight_size;
      for (Index tap = 0; tap < chunk.taps; ++tap, w += spec.filters * weight_size) {
        const Vector weight = spec.scalar_weights ? hn::Set(kFloats, *w) : hn::LoadU(kFloats, w);
#pragma GCC unroll 16
        for (Index output = 0; output < kPortableSlideOutputs; ++output) {
          const Index i = output * spec.stride + tap;
          if (output >= outputs || (chunk.present >> i & 1) == 0) continue;
          const float* at = x + i * spec.x_step;
          const Vector input =
              kPlain ? hn::LoadU(kFloats, at) : load_input(at, spec, call.shuffles + line.shuffle);
          sums[output] = hn::MulAdd(input, weight, sums[output]);
        }
      }
    }
  }

  Vector spilled[kPortableSlideOutputs];
#pragma GCC unroll 16
  for (int i = 0; i < kPortableSlideOutputs; ++i) spilled[i] = sums[i];
  finish_slide(call, spec, repeat, filter, spilled);
}

void slide(SlideCall& call, const SlideSpec& spec) {
  const bool plain = spec.input == SlideSpec::Input::vector && spec.load_lanes == kLanes;
  for (Index repeat = 0; repeat < call.repeats; ++repeat) {
    for (Index filter = 0; filter < spec.filters; ++filter) {
      (plain ? slide_filter<true> : slide_filter<false>)(call, spec, repeat, filter);
    }
  }
}
