// Sweeps. A strip takes the widest chunks that its rows can fill, and each row ends with a chunk
// that overlaps the one before. That chunk is worked out first and stored last, so sums can overlap
// too.

constexpr Index kVectorBytes = kLanes * Index{sizeof(float)};

// Movers of chunks of kBytes: `next` is what the destination is to hold.
template <Index kSize = HWY_MAX(kVectorBytes, 8)>
struct CopyChunk {
  static constexpr Index kBytes = kSize;
  static constexpr Index kSmallest = 1;
  static constexpr Index kGrowth = 1;  // bytes of the destination for each of the source
  using Half = CopyChunk<kSize / 2>;

  static HWY_INLINE auto next(const std::byte* from, const std::byte* /*to*/) {
    if constexpr (kSize >= 16) {
      return hn::LoadU(hn::CappedTag<std::uint8_t, kSize>(),
                       reinterpret_cast<const std::uint8_t*>(from));
    } else {
      hwy::UnsignedFromSize<kSize> word = 0;
      std::memcpy(&word, from, kSize);
      return word;
    }
  }
};

template <DType kType, Index kSize = HWY_MAX(kVectorBytes, size_of(kType))>
struct AddChunk {
  using Sum = std::conditional_t<kType == DType::f64, double, float>;
  static constexpr Index kBytes = kSize;
  static constexpr Index kSmallest = sizeof(Sum);
  static constexpr Index kGrowth = kSmallest / size_of(kType);
  using Half = AddChunk<kType, kSize / 2>;

  static HWY_INLINE auto next(const std::byte* from, const std::byte* to) {
    const hn::CappedTag<Sum, kSize / sizeof(Sum)> d;
    return hn::Add(hn::LoadU(d, reinterpret_cast<const Sum*>(to)), load_wide<kType>(d, from));
  }
};

template <class Value>
HWY_INLINE void store_chunk(Value value, std::byte* to) {
  if constexpr (std::is_integral_v<Value>) {
    std::memcpy(to, &value, sizeof value);
  } else {
    hn::StoreU(value, hn::DFromV<Value>(), reinterpret_cast<hn::TFromV<Value>*>(to));
  }
}

// Rows of kChunks chunks, or of any number if that is 0. The last begins at `last`.
template <class Chunk, Index kChunks>
HWY_INLINE void move_chunks(const std::byte* from, std::byte* to, Index last, Loop rows) {
  constexpr Index kStep = Chunk::kBytes / Chunk::kGrowth;
  const Index last_source = kChunks == 1 ? 0 : last / Chunk::kGrowth;
  const Index before_last = kChunks == 0 ? last_source : (kChunks - 1) * kStep;
  const auto move_row = [&]() HWY_ATTR __attribute__((always_inline)) {
    const auto end = Chunk::next(from + last_source, to + last_source * Chunk::kGrowth);
#pragma GCC unroll 4
    for (Index i = 0; i < before_last; i += kStep) {
      store_chunk(Chunk::next(from + i, to + i * Chunk::kGrowth), to + i * Chunk::kGrowth);
    }
    store_chunk(end, to + last_source * Chunk::kGrowth);
    from += rows.from;
    to += rows.to;
  };
  if constexpr (kChunks == 1 || kChunks == 2) {
    // The branch would take as long as such a row.
    for (; rows.count >= 2; rows.count -= 2) {
      move_row();
      move_row();
    }
    if (rows.count == 1) move_row();
  } else {
    for (; rows.count > 0; --rows.count) move_row();
  }
}

template <class Chunk, bool kWidest = true>
HWY_INLINE void move_strip(const std::byte* from, std::byte* to, Index bytes, Loop rows) {
  constexpr Index kBytes = Chunk::kBytes;
  if constexpr (kBytes > Chunk::kSmallest) {
    if (bytes < kBytes) return move_strip<typename Chunk::Half, false>(from, to, bytes, rows);
  }
  const Index last = bytes - kBytes;
  if (last == 0) return move_chunks<Chunk, 1>(from, to, last, rows);
  if (last <= kBytes) return move_chunks<Chunk, 2>(from, to, last, rows);
  if constexpr (kWidest) {
    if (last <= 2 * kBytes) return move_chunks<Chunk, 3>(from, to, last, rows);
    if (last <= 3 * kBytes) return move_chunks<Chunk, 4>(from, to, last, rows);
    move_chunks<Chunk, 0>(from, to, last, rows);
  }
}

template <class Chunk>
void sweep(const Sweep& s) {
  auto [from, to, strips, repeat] = s;
  for (; repeat.count > 0; --repeat.count, from += repeat.from, to += repeat.to) {
    for (const Strip& strip : strips) {
      move_strip<Chunk>(from + strip.from, to + strip.to, strip.bytes, strip.rows);
    }
  }
}

inline Sweeper adder_of(DType source) {
  switch (source) {
    case DType::f64: return sweep<AddChunk<DType::f64>>;
    case DType::f16: return sweep<AddChunk<DType::f16>>;
    case DType::bf16: return sweep<AddChunk<DType::bf16>>;
    default: return sweep<AddChunk<DType::f32>>;
  }
}
