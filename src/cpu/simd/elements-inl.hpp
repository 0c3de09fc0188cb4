// Strided copies of elements that are not four bytes long. Shuffles stay within 128 bits, where one
// pattern serves every size.

template <class T>
void copy_one_by_one(BasicMove<T> m) {
  if (m.inner.count < m.across.count) std::swap(m.inner, m.across);
  for (Index o = 0; o < m.outer.count; ++o) {
    for (Index a = 0; a < m.across.count; ++a) {
      const T* from = m.from + o * m.outer.from + a * m.across.from;
      T* to = m.to + o * m.outer.to + a * m.across.to;
      for (Index i = 0; i < m.inner.count; ++i, from += m.inner.from, to += m.inner.to) {
        std::memcpy(static_cast<void*>(to), static_cast<const void*>(from), sizeof(T));
      }
    }
  }
}

#if HWY_TARGET != HWY_SCALAR

// Interleaves kRows vectors, and stores the result as that many vectors.
template <Index kRows, class D, class T>
HWY_INLINE void zip_rows(D d, const T* from, Index from_pitch, T* to, Index to_pitch) {
  hn::Vec<D> rows[2][kRows];
#pragma GCC unroll 8
  for (Index r = 0; r < kRows; ++r) rows[0][r] = hn::LoadU(d, from + r * from_pitch);
  int now = 0;
#pragma GCC unroll 3
  for (Index done = 1; done < kRows; done *= 2, now ^= 1) {
#pragma GCC unroll 4
    for (Index r = 0; r < kRows / 2; ++r) {
      rows[now ^ 1][2 * r] = hn::InterleaveLower(d, rows[now][r], rows[now][r + kRows / 2]);
      rows[now ^ 1][2 * r + 1] = hn::InterleaveUpper(d, rows[now][r], rows[now][r + kRows / 2]);
    }
  }
#pragma GCC unroll 8
  for (Index r = 0; r < kRows; ++r) hn::StoreU(rows[now][r], d, to + r * to_pitch);
}

// In squares; or, with fewer rows than columns, into pixels that lie next to each other.
template <Index kRows, Index kColumns, class T>
void transpose_elements(const BasicMove<T>& m) {
  const hn::CappedTag<T, kColumns> d;
  const auto [from, to, inner, across, outer] = m;
  for (Index o = 0; o < outer.count; ++o) {
    for (Index a = 0; a < across.count; a += kColumns) {
      const Index column = HWY_MIN(a, across.count - kColumns);
      for (Index i = 0; i < inner.count; i += kRows) {
        const Index row = HWY_MIN(i, inner.count - kRows);
        zip_rows<kRows>(d, from + o * outer.from + row * inner.from + column, inner.from,
                        to + o * outer.to + column * across.to + row,
                        kRows == kColumns ? across.to : kColumns);
      }
    }
  }
}

// Nothing beyond the last element of a row is read.
template <Index kColumns, class T>
void copy_every_other(const BasicMove<T>& m) {
  const hn::CappedTag<T, kColumns> d;
  const auto [from, to, inner, across, outer] = m;
  for (Index a = 0; a < across.count; ++a) {
    const T* source = from + a * across.from;
    T* target = to + a * across.to;
    for (Index o = 0; o < outer.count; ++o, source += outer.from, target += outer.to) {
      for (Index i = 0; i < inner.count; i += kColumns) {
        const Index at = HWY_MIN(i, inner.count - kColumns);
        const auto lower = hn::LoadU(d, source + 2 * at);
        const auto upper = hn::LoadU(d, source + 2 * at + kColumns - 1);
        const auto both = hn::ConcatLowerLower(d, hn::ConcatOdd(d, upper, upper),
                                               hn::ConcatEven(d, lower, lower));
        hn::StoreU(both, d, target + at);
      }
    }
  }
}

#endif

// Takes the widest vectors that the loops can fill.
template <class T, Index kColumns = 16 / sizeof(T)>
void shuffle_elements(const BasicMove<T>& m) {
#if HWY_TARGET != HWY_SCALAR
  if (m.inner.to == 1 && m.across.from == 1 && m.across.count >= kColumns) {
    // Larger squares would not fit the registers.
    if constexpr (kColumns <= 8) {
      if (m.inner.count >= kColumns) return transpose_elements<kColumns, kColumns>(m);
    }
    if (m.inner.count == 2 && m.across.to == 2) return transpose_elements<2, kColumns>(m);
    if constexpr (kColumns > 4) {
      if (m.inner.count == 4 && m.across.to == 4) return transpose_elements<4, kColumns>(m);
    }
  }
  if (m.inner.to == 1 && m.inner.from == 2 && m.inner.count >= kColumns) {
    return copy_every_other<kColumns>(m);
  }
  if constexpr (kColumns > 4) return shuffle_elements<T, kColumns / 2>(m);
#endif
  copy_one_by_one(m);
}

template <class T>
void copy_elements(const BasicMove<T>& m) {
  if (m.inner.from != 1 || m.inner.to != 1) return shuffle_elements(m);
  constexpr Index kSize = sizeof(T);
  const Strip strip{.bytes = m.inner.count * kSize,
                    .rows = {m.across.count, m.across.from * kSize, m.across.to * kSize}};
  sweep<CopyChunk<>>({reinterpret_cast<const std::byte*>(m.from),
                      reinterpret_cast<std::byte*>(m.to),
                      {&strip, 1},
                      {m.outer.count, m.outer.from * kSize, m.outer.to * kSize}});
}

inline void add_doubles(const BasicMove<double>& m) {
  constexpr Index kSize = sizeof(double);
  const Index run = m.inner.from == 1 && m.inner.to == 1 ? m.inner.count : 1;
  const auto in_bytes = [](const Loop& l) { return Loop{l.count, l.from * kSize, l.to * kSize}; };
  const Strip strip{.bytes = run * kSize, .rows = in_bytes(run > 1 ? Loop{} : m.inner)};
  for (Index o = 0; o < m.outer.count; ++o) {
    adder_of(DType::f64)({reinterpret_cast<const std::byte*>(m.from + o * m.outer.from),
                          reinterpret_cast<std::byte*>(m.to + o * m.outer.to),
                          {&strip, 1},
                          in_bytes(m.across)});
  }
}
