#include "cpu/winograd/matrices.hpp"

#include <cmath>
#include <vector>

#include "core/lazy.hpp"

namespace faltung::detail {
namespace {

// By the number of products. Each stands for itself and its negative, so that the transforms can
// share work, and zero is added where the count needs it. They are the multiples of 1/8 with the
// least error gain: 2.19 for F(4, 3), where the usual 1 and 2 give 3.28. So few bits also keep the
// input and output matrices exact.
constexpr std::array<std::array<double, 3>, kMaxPoints + 1> kMagnitudes = {{
    {},
    {},
    {},
    {0.625},
    {1},
    {0.375, 1.25},
    {0.625, 1.5},
    {0.25, 0.875, 1.75},
    {0.5, 1, 2},
}};

std::vector<double> finite_points(int products) {
  std::vector<double> points;
  if (products % 2 == 0) points.push_back(0);
  for (const double magnitude : kMagnitudes[products]) {
    if (magnitude != 0) points.insert(points.end(), {magnitude, -magnitude});
  }
  return points;
}

// Multiplies a polynomial, lowest power first, by (x - root).
void add_root(std::array<double, kMaxPoints>& polynomial, double root) {
  for (int i = kMaxPoints - 1; i >= 0; --i) {
    polynomial[i] = (i > 0 ? polynomial[i - 1] : 0) - root * polynomial[i];
  }
}

double squared_norm(const std::array<float, kMaxPoints>& row) {
  double sum = 0;
  for (const double value : row) sum += value * value;
  return sum;
}

Matrix transposed(const Matrix& m) {
  Matrix result{m.columns, m.rows};
  for (int row = 0; row < m.rows; ++row) {
    for (int column = 0; column < m.columns; ++column) result.at[column][row] = m.at[row][column];
  }
  return result;
}

Matrices interpolate(int outputs, int taps) {
  const int n = outputs + taps - 1;
  const std::vector<double> points = finite_points(n);
  Matrices m{{n, n}, {n, taps}, {outputs, n}};
  double variance = 0;
  for (int p = 0; p < n; ++p) {
    const bool finite = p < n - 1;
    // Lagrange's polynomial for this point, and what it has to be divided by.
    std::array<double, kMaxPoints> polynomial = {1};
    double divisor = 1;
    for (int other = 0; other < n - 1; ++other) {
      if (other == p) continue;
      add_root(polynomial, points[other]);
      if (finite) divisor *= points[p] - points[other];
    }
    // At infinity a polynomial's value is its leading coefficient.
    const auto power = [&](int i, int count) {
      return finite ? std::pow(points[p], i) : static_cast<double>(i == count - 1);
    };
    for (int i = 0; i < n; ++i) m.input.at[p][i] = static_cast<float>(polynomial[i]);
    for (int t = 0; t < taps; ++t) m.filter.at[p][t] = static_cast<float>(power(t, taps) / divisor);
    for (int o = 0; o < outputs; ++o) {
      const double factor = power(o, outputs);
      m.output.at[o][p] = static_cast<float>(factor);
      variance += factor * factor * squared_norm(m.input.at[p]) * squared_norm(m.filter.at[p]);
    }
  }
  m.filter_transposed = transposed(m.filter);
  m.output_transposed = transposed(m.output);
  m.error_gain = std::sqrt(variance / (outputs * taps));
  return m;
}

}  // namespace

const Matrices& matrices(Index outputs, Index taps) {
  using Table = std::array<std::array<Matrices, kMaxPoints>, kMaxPoints>;
  static constinit Lazy<Table> lazy;
  const Table& table = lazy.get([] {
    Table all;
    for (int m = 1; m <= kMaxPoints; ++m) {
      for (int r = 1; m + r - 1 <= kMaxPoints; ++r) all[m - 1][r - 1] = interpolate(m, r);
    }
    return all;
  });
  return table[outputs - 1][taps - 1];
}

}  // namespace faltung::detail
