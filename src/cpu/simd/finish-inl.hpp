// What the twins do to a whole sum. Each curve lets a NaN through, which Min and Max do not on
// every target.

template <class V>
HWY_INLINE V splat(V /*like*/, double value) {
  return hn::Set(hn::DFromV<V>(), static_cast<hn::TFromV<V>>(value));
}

template <class V>
HWY_INLINE V at_least(V x, double low) {
  return hn::IfThenElse(hn::Lt(x, splat(x, low)), splat(x, low), x);
}

template <class V>
HWY_INLINE V at_most(V x, double high) {
  return hn::IfThenElse(hn::Gt(x, splat(x, high)), splat(x, high), x);
}

template <class V>
HWY_INLINE V if_negative(V x, V yes, V no) {
  return hn::IfThenElse(hn::Lt(x, splat(x, 0)), yes, no);
}

template <class V>
HWY_INLINE V apply_curve(Finish::Curve curve, const CurveValues& values, V x) {
  switch (curve) {
    case Finish::Curve::none: break;
    case Finish::Curve::floor: return at_least(x, values.low);
    case Finish::Curve::clamp: return at_most(at_least(x, values.low), values.high);
    case Finish::Curve::leaky: return if_negative(x, hn::Mul(x, splat(x, values.low)), x);
  }
  return x;
}

template <class V>
HWY_INLINE V finished(const Finish& finish, const CurveValues& values, V sum, ConstPointer side,
                      Index count) {
  if constexpr (std::is_integral_v<hn::TFromV<V>>) {
    if (!finish.requantizes()) return sum;
    const hn::Rebind<float, hn::DFromV<V>> d;
    const auto scale = finish.side == Finish::Side::scale ? hn::Set(d, *side.as<float>())
                                                          : hn::LoadU(d, side.as<float>());
    const auto steps = apply_curve(finish.curve, values, hn::Mul(hn::ConvertTo(d, sum), scale));
    return hn::Add(hn::NearestInt(steps), splat(sum, values.zero_point));
  } else {
    if (finish.has_side()) sum = hn::Add(sum, load_part(side.as<Sum>(), count));
    return apply_curve(finish.curve, values, sum);
  }
}
