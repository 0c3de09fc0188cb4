#pragma once

#include <span>

namespace faltung::detail {

// Finds factors with rows[t] * columns[c] <= matrix[t][c], as large as a few passes can make them.
// No entry of the matrix is negative.
class Minorant {
 public:
  Minorant(const float* matrix, std::span<float> rows, std::span<float> columns)
      : matrix_(matrix), rows_(rows), columns_(columns) {}

  void fit();
  // Keeps the factors of the columns.
  void fit_rows();

 private:
  std::span<const float> row(std::size_t t) const {
    return {matrix_ + t * columns_.size(), columns_.size()};
  }
  void fit_columns();
  void fit_rows_first();
  void fit_columns_first();
  float sum_of_products() const;

  const float* matrix_;
  std::span<float> rows_;
  std::span<float> columns_;
};

}  // namespace faltung::detail
