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

template <class Chunk, bool kWidest = true>
HWY_INLINE void move_strip(const std::byte* from, std::byte* to, Index bytes, Loop rows) {
  constexpr Index kBytes = Chunk::kBytes;
  if constexpr (kBytes > Chunk::kSmallest) {
    if (bytes < kBytes) return move_strip<typename Chunk::Half, false>(from, to, bytes, rows);
  }
  const Index last = bytes - kBytes;
  const Index last_source = last / Chunk::kGrowth;
  if (last == 0) {
    for (; rows.count > 0; --rows.count, from += rows.from, to += rows.to) {
      store_chunk(Chunk::next(from, to), to);
    }
  } else if (last <= kBytes) {
    for (; rows.count > 0; --rows.count, from += rows.from, to += rows.to) {
      const auto end = Chunk::next(from + last_source, to + last);
      store_chunk(Chunk::next(from, to), to);
      store_chunk(end, to + last);
    }
  } else if constexpr (kWidest) {
    for (; rows.count > 0; --rows.count, from += rows.from, to += rows.to) {
      const auto end = Chunk::next(from + last_source, to + last);
      for (Index i = 0; i < last_source; i += kBytes / Chunk::kGrowth) {
        store_chunk(Chunk::next(from + i, to + i * Chunk::kGrowth), to + i * Chunk::kGrowth);
      }
      store_chunk(end, to + last);
    }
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
