// The emulator as a vendor: see gpu/vendor/device.hpp. It has the instructions of both real ones.
#pragma once

#define FALTUNG_VENDOR emulated

namespace faltung::detail::gpu::inline emulated {

constexpr bool compiles(MatrixUnit /*unit*/, DType /*element*/) {
  return true;
}

int thread_index();
int thread_count();
int wave_size();
void barrier();
double shuffle_xor(double value, int lanes);

template <class Value>
Value opaque(Value value) {
  return value;
}

inline std::uint32_t multiply_high(std::uint32_t a, std::uint32_t b) {
  return static_cast<std::uint32_t>(std::uint64_t{a} * b >> 32);
}
inline std::uint64_t multiply_high(std::uint64_t a, std::uint64_t b) {
  return static_cast<std::uint64_t>(__uint128_t{a} * b >> 64);
}

std::uint32_t dot_bytes(std::uint32_t a, std::uint32_t b, std::uint32_t sum);

inline float larger_number(float a, float b) {
  return a < b ? b : a;
}
float wave_maximum(float value);

inline float clamp_keeping_nan(float value, float low, float high) {
  return value < low ? low : (high < value ? high : value);
}

float f16_to_f32(std::uint16_t bits);
std::uint16_t f32_to_f16(float value);
std::uint16_t f32_to_bf16(float value);

// Finishing one without a target does nothing.
struct Copy {
  std::byte* to;
  const std::byte* from;
  int bytes;
};

Copy copy_async(std::byte* to, const std::byte* from, int bytes);
void finish_copy(const Copy& copy);
void commit_copies();
void land_copies(int pending);
template <int kPending>
void wait_copies() {
  land_copies(kPending);
}

Words4 ldmatrix(const std::byte* row, bool transposed);
void mma_m16n8(DType type, Vec<float, 4>& sums, const Words4& a, const Words2& b);
void mma_m16n8(DType type, Words4& sums, const Words4& a, const Words2& b);
void mfma_16x16x16(DType type, Vec<float, 4>& sums, const Words2& a, const Words2& b);
void mfma_bytes(Words4& sums, std::uint32_t a, std::uint32_t b);

template <bool kTransposed>
Words4 load_matrices(const std::byte* row, int offset) {
  return ldmatrix(row + offset, kTransposed);
}
template <DType kType, class Sum>
void mma_sync(Vec<Sum, 4>& sums, const Words4& a, const Words2& b) {
  mma_m16n8(kType, sums, a, b);
}
template <DType kType>
void mfma(Vec<float, 4>& sums, const Words2& a, const Words2& b) {
  mfma_16x16x16(kType, sums, a, b);
}

struct Entry {
  void (*run)(const void* spec, Index block, std::byte* shared);
  int most_threads;
};

template <class Body>
const void* entry() {
  static constexpr Entry kEntry{[](const void* spec, Index block, std::byte* shared) {
                                  Body::run(*static_cast<const typename Body::Spec*>(spec), block,
                                            shared);
                                },
                                Body::kMostThreads};
  return &kEntry;
}

}  // namespace faltung::detail::gpu::inline emulated
