// How a matrix unit adds. Floats follow the model of an A100 in Khattak and Mikaitis, "Accurate
// Models of NVIDIA Tensor Cores", 2025; an H100 keeps one bit more. MFMA is emulated alike.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <type_traits>

namespace faltung::test {

// d += a * b
template <class Sum, int kTerms, int kColumns>
class MatrixProduct {
 public:
  Sum a[16][kTerms];
  Sum b[kTerms][kColumns];
  Sum d[16][kColumns];

  void multiply() {
    if constexpr (std::is_integral_v<Sum>) {
      for (int row = 0; row < 16; ++row) multiply_row(row);
    } else {
      const bool plain = is_plain();
      for (int row = 0; row < 16; ++row) {
        // Most rows of a small problem's tile are zeros.
        if (plain || std::ranges::count(a[row], 0.0F) == kTerms) {
          multiply_row(row);
          continue;
        }
        for (int column = 0; column < kColumns; ++column) {
          add_truncated(row, column, 0);
          add_truncated(row, column, kBlock);
        }
      }
    }
  }

 private:
  static constexpr int kBlock = kTerms / 2;

  void multiply_row(int row) {
    for (int k = 0; k < kTerms; ++k) {
      for (int column = 0; column < kColumns; ++column) d[row][column] += a[row][k] * b[k][column];
    }
  }

  // Most tests multiply small whole numbers, which lose no bit, and need not wait for the model.
  bool is_plain() const {
    const auto all_whole = [](const auto& matrix, float most) {
      constexpr float kRounder = 0x1.8p23F;
      int others = 0;
      for (const auto& row : matrix) {
        for (const float value : row) {
          others += (std::abs(value) > most) | (value + kRounder - kRounder != value);
        }
      }
      return others == 0;
    };
    return all_whole(a, 0x1p8F) && all_whole(b, 0x1p8F) && all_whole(d, 0x1p22F);
  }

  // A block of exact products and the running sum are cut to the 25 bits from the leading bit of
  // the largest. Their sum is cut to the 24 of an f32. Both cuts go towards zero.
  void add_truncated(int row, int column, int first) {
    double terms[kBlock + 1];
    for (int k = 0; k < kBlock; ++k) terms[k] = double{a[row][first + k]} * b[first + k][column];
    terms[kBlock] = d[row][column];
    double plain = 0;
    double largest = 0;
    for (const double term : terms) {
      plain += term;
      largest = std::max(largest, std::abs(term));
    }
    if (!std::isfinite(plain) || largest == 0) {
      d[row][column] = static_cast<float>(plain);
      return;
    }
    const double unit = with_bits(largest, 1) * 0x1p-24;
    const double scale = 1 / unit;
    std::int32_t units = 0;
    for (const double term : terms) units += static_cast<std::int32_t>(term * scale);
    d[row][column] = static_cast<float>(with_bits(units * unit, 24));
  }

  static double with_bits(double value, int bits) {
    return std::bit_cast<double>(std::bit_cast<std::uint64_t>(value) >> (53 - bits) << (53 - bits));
  }
};

}  // namespace faltung::test
