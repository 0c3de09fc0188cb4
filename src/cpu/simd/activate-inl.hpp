// Activations. Each lets a NaN through, which Min and Max do not on every target.

HWY_INLINE Vector splat(double value) {
  return hn::Set(kFloats, static_cast<float>(value));
}

HWY_INLINE Vector at_least(Vector x, Vector low) {
  return hn::IfThenElse(hn::Lt(x, low), low, x);
}

HWY_INLINE Vector at_most(Vector x, Vector high) {
  return hn::IfThenElse(hn::Gt(x, high), high, x);
}

HWY_INLINE Vector if_negative(Vector x, Vector yes, Vector no) {
  return hn::IfThenElse(hn::Lt(x, splat(0)), yes, no);
}

HWY_INLINE Vector keep_nan(Vector x, Vector result) {
  return hn::IfThenElse(hn::Eq(x, x), result, x);
}

HWY_INLINE Vector apply_curve(Finish::Curve curve, const CurveValues& values, Vector x) {
  switch (curve) {
    case Finish::Curve::none: break;
    case Finish::Curve::floor: return at_least(x, splat(values.low));
    case Finish::Curve::clamp: return at_most(at_least(x, splat(values.low)), splat(values.high));
    case Finish::Curve::leaky: return if_negative(x, hn::Mul(x, splat(values.low)), x);
  }
  return x;
}

HWY_INLINE Vector sigmoid(Vector x) {
  const Vector small = hn::Exp(kFloats, hn::Neg(hn::Abs(x)));
  return keep_nan(x, hn::Div(if_negative(x, small, splat(1)), hn::Add(splat(1), small)));
}

// The normal distribution's cumulative function. Its tail is erfc(z) / 2 at z = |x| / sqrt(2), and
// erfc(z) = exp(-z^2) t p(t) with t = 1 / (1 + z / 2). The polynomial p is a least-squares fit for z
// up to 10.4, where erfc underflows, with a relative error below 3e-7.
HWY_INLINE Vector normal_cdf(Vector x) {
  constexpr float kFit[] = {-0.0601892704F, 0.289829639F, -0.497601939F, 0.289371332F, -0.0339681884F, 0.205591805F, 0.242423445F, 0.282461166F, 0.282081961F};
  const Vector z = hn::Mul(hn::Abs(x), splat(std::numbers::sqrt2 / 2));
  const Vector t = hn::Div(splat(1), hn::MulAdd(z, splat(0.5), splat(1)));
  Vector p = splat(0);
  for (const float coefficient : kFit) p = hn::MulAdd(p, t, splat(coefficient));
  const Vector gauss = hn::Exp(kFloats, hn::Mul(hn::Mul(x, x), splat(-0.5)));
  const Vector tail = hn::Mul(hn::Mul(gauss, splat(0.5)), hn::Mul(t, p));
  return if_negative(x, tail, hn::Sub(splat(1), tail));
}

template <Activation::Kind kKind>
HWY_INLINE Vector activated(Vector x, const CurveValues& values) {
  using enum Activation::Kind;
  if constexpr (kKind == clamp) return apply_curve(Finish::Curve::clamp, values, x);
  if constexpr (kKind == leaky_relu) return apply_curve(Finish::Curve::leaky, values, x);
  if constexpr (kKind == sigmoid) return HWY_NAMESPACE::sigmoid(x);
  if constexpr (kKind == tanh) return keep_nan(x, hn::Tanh(kFloats, x));
  if constexpr (kKind == silu) return hn::Mul(x, HWY_NAMESPACE::sigmoid(x));
  if constexpr (kKind == gelu) return hn::Mul(x, normal_cdf(x));
  if constexpr (kKind == hardswish) {
    const Vector gate = apply_curve(Finish::Curve::clamp, {0, 6}, hn::Add(x, splat(3)));
    return hn::Mul(x, hn::Div(gate, splat(6)));
  }
}

template <Activation::Kind kKind>
void activate_all(float* values, Index count, CurveValues curve = {}) {
  for (Index i = 0; i < count; i += kLanes) {
    store_part(values + i, activated<kKind>(load_part(values + i, count - i), curve), count - i);
  }
}

void activate(float* values, Index count, const Activation& activation) {
  using enum Activation::Kind;
  const CurveValues curve = curve_values(activation);
  switch (activation.kind) {
    case none: return;
    case relu:
    case relu6:
    case clamp: return activate_all<clamp>(values, count, curve);
    case leaky_relu: return activate_all<leaky_relu>(values, count, curve);
    case sigmoid: return activate_all<sigmoid>(values, count);
    case tanh: return activate_all<tanh>(values, count);
    case silu: return activate_all<silu>(values, count);
    case gelu: return activate_all<gelu>(values, count);
    case hardswish: return activate_all<hardswish>(values, count);
  }
}
