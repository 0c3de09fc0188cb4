#include "cpu/guard/minorant.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>

namespace faltung::detail {
namespace {

float sum_of(std::span<const float> values) {
  return std::accumulate(values.begin(), values.end(), 0.0F);
}

}  // namespace

// One small entry pulls down its whole row or its whole column, whichever is fitted first.
void Minorant::fit() {
  fit_rows_first();
  const float with_rows_first = sum_of_products();
  fit_columns_first();
  if (sum_of_products() < with_rows_first) fit_rows_first();
}

void Minorant::fit_rows() {
  for (std::size_t t = 0; t < rows_.size(); ++t) {
    float least = HUGE_VALF;
    for (std::size_t c = 0; c < columns_.size(); ++c) {
      if (columns_[c] > 0) least = std::min(least, row(t)[c] / columns_[c]);
    }
    rows_[t] = least < HUGE_VALF ? least : 0;
  }
}

void Minorant::fit_columns() {
  std::ranges::fill(columns_, HUGE_VALF);
  for (std::size_t t = 0; t < rows_.size(); ++t) {
    const float factor = rows_[t];
    for (std::size_t c = 0; c < columns_.size() && factor > 0; ++c) {
      columns_[c] = std::min(columns_[c], row(t)[c] / factor);
    }
  }
  std::ranges::replace(columns_, HUGE_VALF, 0.0F);
}

void Minorant::fit_rows_first() {
  std::ranges::fill(columns_, 0.0F);
  for (std::size_t t = 0; t < rows_.size(); ++t) {
    std::ranges::transform(row(t), columns_, columns_.begin(), std::plus());
  }
  fit_rows();
  fit_columns();
}

void Minorant::fit_columns_first() {
  for (std::size_t t = 0; t < rows_.size(); ++t) rows_[t] = sum_of(row(t));
  fit_columns();
  fit_rows();
}

float Minorant::sum_of_products() const {
  return sum_of(rows_) * sum_of(columns_);
}

}  // namespace faltung::detail
