// Strided copies of elements that are not four bytes long. Shuffles stay within 128 bits, where one
// pattern serves every size.

template <class T>
void copy_one_by_one(const BasicMove<T>& move) {
  BasicMove<T> m = move;
  if (m.inner.count < m.across.count) std::swap(m.inner, m.across);
  for (Index a = 0; a < m.across.count; ++a) {
    const T* from = m.from + a * m.across.from;
    T* to = m.to + a * m.across.to;
    for (Index i = 0; i < m.inner.count; ++i, from += m.inner.from, to += m.inner.to) {
      std::memcpy(static_cast<void*>(to), static_cast<const void*>(from), sizeof(T));
    }
  }
}

#if HWY_TARGET != HWY_SCALAR

// Interleaves kRows vectors, of which element i of row r is from[r * from_pitch + i].
template <Index kRows, class T>
HWY_INLINE void zip_rows(const T* from, Index from_pitch, T* to, Index to_pitch) {
  const hn::Full128<T> d;
  hn::Vec<decltype(d)> rows[2][kRows];
  for (Index r = 0; r < kRows; ++r) rows[0][r] = hn::LoadU(d, from + r * from_pitch);
  int now = 0;
  for (Index done = 1; done < kRows; done *= 2, now ^= 1) {
    for (Index r = 0; r < kRows / 2; ++r) {
      rows[now ^ 1][2 * r] = hn::InterleaveLower(d, rows[now][r], rows[now][r + kRows / 2]);
      rows[now ^ 1][2 * r + 1] = hn::InterleaveUpper(d, rows[now][r], rows[now][r + kRows / 2]);
    }
  }
  for (Index r = 0; r < kRows; ++r) hn::StoreU(rows[now][r], d, to + r * to_pitch);
}

// Squares as wide as a vector; or, with fewer rows, pixels that lie next to each other.
template <Index kRows, class T>
void transpose_elements(const BasicMove<T>& m) {
  constexpr Index kColumns = 16 / sizeof(T);
  const auto [from, to, inner, across, outer] = m;
  for (Index a = 0; a < across.count; a += kColumns) {
    const Index column = HWY_MIN(a, across.count - kColumns);
    for (Index i = 0; i < inner.count; i += kRows) {
      const Index row = HWY_MIN(i, inner.count - kRows);
      zip_rows<kRows>(from + row * inner.from + column, inner.from, to + column * across.to + row,
                      kRows == kColumns ? across.to : kColumns);
    }
  }
}

// Nothing beyond the last element of a row is read.
template <class T>
void copy_every_other(const BasicMove<T>& m) {
  constexpr Index kColumns = 16 / sizeof(T);
  const hn::Full128<T> d;
  const auto [from, to, inner, across, outer] = m;
  for (Index a = 0; a < across.count; ++a) {
    for (Index i = 0; i < inner.count; i += kColumns) {
      const Index at = HWY_MIN(i, inner.count - kColumns);
      const auto lower = hn::LoadU(d, from + a * across.from + 2 * at);
      const auto upper = hn::LoadU(d, from + a * across.from + 2 * at + kColumns - 1);
      const auto both =
          hn::ConcatLowerLower(d, hn::ConcatOdd(d, upper, upper), hn::ConcatEven(d, lower, lower));
      hn::StoreU(both, d, to + a * across.to + at);
    }
  }
}

#endif

// The fastest copy of the two inner loops.
template <class T>
auto* copier_for([[maybe_unused]] const BasicMove<T>& m) {
#if HWY_TARGET != HWY_SCALAR
  constexpr Index kColumns = 16 / sizeof(T);
  if (m.inner.to == 1 && m.across.from == 1 && m.across.count >= kColumns) {
    if (m.inner.count >= kColumns) return &transpose_elements<kColumns, T>;
    if (m.across.to == m.inner.count && m.inner.count == 2) return &transpose_elements<2, T>;
    if (m.across.to == m.inner.count && m.inner.count == 4) return &transpose_elements<4, T>;
  }
  if (m.inner.to == 1 && m.inner.from == 2 && m.inner.count >= kColumns) {
    return &copy_every_other<T>;
  }
#endif
  return &copy_one_by_one<T>;
}

template <class T>
void copy_elements(const BasicMove<T>& m) {
  if (m.inner.from == 1 && m.inner.to == 1) {
    constexpr Index kSize = sizeof(T);
    const Strip strip{.bytes = m.inner.count * kSize,
                      .rows = {m.across.count, m.across.from * kSize, m.across.to * kSize}};
    return sweep<CopyChunk<>>({reinterpret_cast<const std::byte*>(m.from),
                               reinterpret_cast<std::byte*>(m.to),
                               {&strip, 1},
                               {m.outer.count, m.outer.from * kSize, m.outer.to * kSize}});
  }
  const auto copy = copier_for(m);
  for (Index o = 0; o < m.outer.count; ++o) {
    copy({m.from + o * m.outer.from, m.to + o * m.outer.to, m.inner, m.across});
  }
}
