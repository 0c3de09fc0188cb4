// The instructions of a whole wave. Which lane holds which element follows NVIDIA's PTX manual and
// AMD's notes on its matrix cores, and shares no code with the kernels.
#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <vector>

#include "core/element.hpp"
#include "gpu/emulator/block.hpp"
#include "gpu/emulator/matrix_unit.hpp"

namespace faltung::detail::gpu {
namespace {

using Lanes = std::span<void* const>;
using Word = Vec<std::uint32_t, 1>;

template <class Operands>
Operands& of_lane(Lanes lanes, std::size_t lane) {
  return *static_cast<Operands*>(lanes[lane]);
}

std::vector<float> all_values(DType type) {
  std::vector<float> values(1 << 16);
  for (std::size_t i = 0; i < values.size(); ++i) {
    const auto bits = static_cast<std::uint16_t>(i);
    values[i] = static_cast<float>(load_element(&bits, type, 0));
  }
  return values;
}

const float* values_of(DType type) {
  static const std::vector<float> f16 = all_values(DType::f16);
  static const std::vector<float> bf16 = all_values(DType::bf16);
  return (type == DType::f16 ? f16 : bf16).data();
}

std::uint16_t narrow(DType type, float value) {
  std::uint16_t bits = 0;
  store_element(&bits, type, 0, value);
  return bits;
}

// Element i of a fragment; the low half of a register comes first.
template <int kWords>
std::uint16_t half_at(const Vec<std::uint32_t, kWords>& words, int i) {
  return static_cast<std::uint16_t>(words[i / 2] >> (i % 2 * 16));
}

template <int kWords>
std::int8_t byte_at(const Vec<std::uint32_t, kWords>& words, int i) {
  return static_cast<std::int8_t>(words[i / 4] >> (i % 4 * 8));
}

struct Maximum {
  float value;

  static void run(Lanes lanes) {
    float most = 0;
    for (void* lane : lanes) most = std::max(most, static_cast<Maximum*>(lane)->value);
    for (void* lane : lanes) static_cast<Maximum*>(lane)->value = most;
  }
};

struct Shuffle {
  double value;
  int mask;
  double result;

  static void run(Lanes lanes) {
    for (std::size_t lane = 0; lane < lanes.size(); ++lane) {
      auto& own = of_lane<Shuffle>(lanes, lane);
      own.result = of_lane<Shuffle>(lanes, lane ^ static_cast<std::size_t>(own.mask)).value;
    }
  }
};

// Lanes 8j to 8j + 7 name the rows of matrix j. Four lanes in turn receive a row, two elements
// each.
struct Ldmatrix {
  const std::byte* row;
  bool transposed;
  Words4 result;

  static void run(Lanes lanes) {
    std::array<std::array<std::uint16_t, 8>, 32> rows{};
    for (int lane = 0; lane < 32; ++lane) {
      std::memcpy(rows[lane].data(), of_lane<Ldmatrix>(lanes, lane).row, 16);
    }
    for (int lane = 0; lane < 32; ++lane) {
      auto& own = of_lane<Ldmatrix>(lanes, lane);
      for (int j = 0; j < 4; ++j) {
        const auto at = [&](int row, int column) -> std::uint32_t {
          return own.transposed ? rows[8 * j + column][row] : rows[8 * j + row][column];
        };
        own.result[j] = at(lane / 4, lane % 4 * 2) | at(lane / 4, lane % 4 * 2 + 1) << 16;
      }
    }
  }
};

// The formats of mma.sync's factors. Each says where element i of a lane's fragment lies, given the
// lane's place in its group of four: among the terms, and for A whether in the lower eight rows.
struct Halves {
  using Sum = float;
  static constexpr int kTerms = 16;
  const float* values;

  template <class Words>
  float at(const Words& words, int i) const {
    return values[half_at(words, i)];
  }
  static bool is_lower(int i) { return (i >= 2 && i < 4) || i >= 6; }
  static int a_term(int place, int i) { return place * 2 + (i & 1) + (i < 4 ? 0 : 8); }
  static int b_term(int place, int i) { return place * 2 + (i & 1) + (i < 2 ? 0 : 8); }
};

struct Tf32 {
  using Sum = float;
  static constexpr int kTerms = 8;

  template <class Words>
  static float at(const Words& words, int i) {
    return std::bit_cast<float>(words[i] & 0xffffe000);
  }
  static bool is_lower(int i) { return i == 1 || i == 3; }
  static int a_term(int place, int i) { return place + (i < 2 ? 0 : 4); }
  static int b_term(int place, int i) { return place + (i < 1 ? 0 : 4); }
};

struct Bytes {
  using Sum = std::uint32_t;
  static constexpr int kTerms = 32;

  template <class Words>
  static Sum at(const Words& words, int i) {
    return static_cast<Sum>(std::int32_t{byte_at(words, i)});
  }
  static bool is_lower(int i) { return (i >= 4 && i < 8) || i >= 12; }
  static int a_term(int place, int i) { return place * 4 + (i & 3) + (i < 8 ? 0 : 16); }
  static int b_term(int place, int i) { return place * 4 + (i & 3) + (i < 4 ? 0 : 16); }
};

template <class Format>
struct MmaSync {
  using Sum = typename Format::Sum;

  Format format;
  Vec<Sum, 4>& sums;
  Words4 a;
  Words2 b;

  void issue() {
    test::require_unit(MatrixUnit::mma_sync);
    test::join_wave(run, this);
  }

  static void run(Lanes lanes) {
    test::MatrixProduct<Sum, Format::kTerms, 8> product;
    const auto sum_at = [&](int lane, int i) -> Sum& {
      return product.d[(lane >> 2) + (i < 2 ? 0 : 8)][lane % 4 * 2 + (i & 1)];
    };
    for (int lane = 0; lane < 32; ++lane) {
      const auto& own = of_lane<MmaSync>(lanes, lane);
      const int group = lane >> 2;
      for (int i = 0; i < Format::kTerms / 2; ++i) {
        product.a[group + (Format::is_lower(i) ? 8 : 0)][Format::a_term(lane % 4, i)] =
            own.format.at(own.a, i);
      }
      for (int i = 0; i < Format::kTerms / 4; ++i) {
        product.b[Format::b_term(lane % 4, i)][group] = own.format.at(own.b, i);
      }
      for (int i = 0; i < 4; ++i) sum_at(lane, i) = own.sums[i];
    }
    product.multiply();
    for (int lane = 0; lane < 32; ++lane) {
      for (int i = 0; i < 4; ++i) of_lane<MmaSync>(lanes, lane).sums[i] = sum_at(lane, i);
    }
  }
};

// Sixteen lanes span the rows of A and the columns of B and D. Each such set holds four terms, or
// four rows of D.
template <class Format, class Words>
struct Mfma {
  using Sum = typename Format::Sum;

  Format format;
  Vec<Sum, 4>& sums;
  Words a;
  Words b;

  void issue() {
    test::require_unit(MatrixUnit::mfma);
    test::join_wave(run, this);
  }

  static void run(Lanes lanes) {
    test::MatrixProduct<Sum, 16, 16> product;
    for (int lane = 0; lane < 64; ++lane) {
      const auto& own = of_lane<Mfma>(lanes, lane);
      for (int i = 0; i < 4; ++i) {
        product.a[lane % 16][lane / 16 * 4 + i] = own.format.at(own.a, i);
        product.b[lane / 16 * 4 + i][lane % 16] = own.format.at(own.b, i);
        product.d[lane / 16 * 4 + i][lane % 16] = own.sums[i];
      }
    }
    product.multiply();
    for (int lane = 0; lane < 64; ++lane) {
      for (int i = 0; i < 4; ++i) {
        of_lane<Mfma>(lanes, lane).sums[i] = product.d[lane / 16 * 4 + i][lane % 16];
      }
    }
  }
};

}  // namespace

float emulated::f16_to_f32(std::uint16_t bits) {
  return values_of(DType::f16)[bits];
}

std::uint16_t emulated::f32_to_f16(float value) {
  return narrow(DType::f16, value);
}

std::uint16_t emulated::f32_to_bf16(float value) {
  return narrow(DType::bf16, value);
}

double emulated::shuffle_xor(double value, int lanes) {
  test::require_rule(lanes < wave_size(), "a shuffle reaches beyond the wave");
  Shuffle operands{value, lanes};
  test::join_wave(Shuffle::run, &operands);
  return operands.result;
}

Words4 emulated::ldmatrix(const std::byte* row, bool transposed) {
  test::require_unit(MatrixUnit::mma_sync);
  test::require_shared_chunk(row);
  Ldmatrix operands{row, transposed};
  test::join_wave(Ldmatrix::run, &operands);
  return operands.result;
}

float emulated::wave_maximum(float value) {
  Maximum operands{value};
  test::join_wave(Maximum::run, &operands);
  return operands.value;
}

std::uint32_t emulated::dot_bytes(std::uint32_t a, std::uint32_t b, std::uint32_t sum) {
  for (int i = 0; i < 4; ++i) sum += Bytes::at(Word{{a}}, i) * Bytes::at(Word{{b}}, i);
  return sum;
}

void emulated::mma_m16n8(DType type, Vec<float, 4>& sums, const Words4& a, const Words2& b) {
  if (type == DType::f32) return MmaSync<Tf32>{{}, sums, a, b}.issue();
  MmaSync<Halves>{{values_of(type)}, sums, a, b}.issue();
}

void emulated::mma_m16n8(DType /*type*/, Words4& sums, const Words4& a, const Words2& b) {
  MmaSync<Bytes>{{}, sums, a, b}.issue();
}

void emulated::mfma_16x16x16(DType type, Vec<float, 4>& sums, const Words2& a, const Words2& b) {
  Mfma<Halves, Words2>{{values_of(type)}, sums, a, b}.issue();
}

void emulated::mfma_bytes(Words4& sums, std::uint32_t a, std::uint32_t b) {
  Mfma<Bytes, Word>{{}, sums, {{a}}, {{b}}}.issue();
}

}  // namespace faltung::detail::gpu
