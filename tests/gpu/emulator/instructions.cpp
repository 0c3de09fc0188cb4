// The instructions of a whole wave. Which lane holds which element follows NVIDIA's PTX manual and
// AMD's notes on its matrix cores, and shares no code with the kernels.
#include <array>
#include <cstring>
#include <vector>

#include "core/element.hpp"
#include "gpu/emulator/block.hpp"

namespace faltung::detail::gpu {
namespace {

using Lanes = std::span<void* const>;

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

template <int kColumns>
struct Product {
  float a[16][16];
  float b[16][kColumns];
  float d[16][kColumns] = {};

  void multiply() {
    for (int row = 0; row < 16; ++row) {
      for (int k = 0; k < 16; ++k) {
        for (int column = 0; column < kColumns; ++column)
          d[row][column] += a[row][k] * b[k][column];
      }
    }
  }
};

struct MmaSync {
  const float* values;
  Vec<float, 4>& sums;
  Words4 a;
  Words2 b;

  static void run(Lanes lanes) {
    Product<8> product;
    for (int lane = 0; lane < 32; ++lane) {
      const auto& own = of_lane<MmaSync>(lanes, lane);
      const int group = lane >> 2;
      const int in_group = lane % 4;
      for (int i = 0; i < 8; ++i) {
        const int row = i < 2 || (i >= 4 && i < 6) ? group : group + 8;
        product.a[row][in_group * 2 + (i & 1) + (i < 4 ? 0 : 8)] = own.values[half_at(own.a, i)];
      }
      for (int i = 0; i < 4; ++i) {
        product.b[in_group * 2 + (i & 1) + (i < 2 ? 0 : 8)][group] = own.values[half_at(own.b, i)];
      }
    }
    product.multiply();
    for (int lane = 0; lane < 32; ++lane) {
      for (int i = 0; i < 4; ++i) {
        of_lane<MmaSync>(lanes, lane).sums[i] +=
            product.d[(lane >> 2) + (i < 2 ? 0 : 8)][lane % 4 * 2 + (i & 1)];
      }
    }
  }
};

// Sixteen lanes span the rows of A and the columns of B and D. Each such set holds four terms, or
// four rows of D.
struct Mfma {
  const float* values;
  Vec<float, 4>& sums;
  Words2 a;
  Words2 b;

  static void run(Lanes lanes) {
    Product<16> product;
    for (int lane = 0; lane < 64; ++lane) {
      const auto& own = of_lane<Mfma>(lanes, lane);
      for (int i = 0; i < 4; ++i) {
        product.a[lane % 16][lane / 16 * 4 + i] = own.values[half_at(own.a, i)];
        product.b[lane / 16 * 4 + i][lane % 16] = own.values[half_at(own.b, i)];
      }
    }
    product.multiply();
    for (int lane = 0; lane < 64; ++lane) {
      for (int i = 0; i < 4; ++i) {
        of_lane<Mfma>(lanes, lane).sums[i] += product.d[lane / 16 * 4 + i][lane % 16];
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

void emulated::mma_m16n8k16(DType type, Vec<float, 4>& sums, const Words4& a, const Words2& b) {
  test::require_unit(MatrixUnit::mma_sync);
  MmaSync operands{values_of(type), sums, a, b};
  test::join_wave(MmaSync::run, &operands);
}

void emulated::mfma_16x16x16(DType type, Vec<float, 4>& sums, const Words2& a, const Words2& b) {
  test::require_unit(MatrixUnit::mfma);
  Mfma operands{values_of(type), sums, a, b};
  test::join_wave(Mfma::run, &operands);
}

}  // namespace faltung::detail::gpu
