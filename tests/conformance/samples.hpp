// Handpicked problems, each in every layout that can hold it.
#pragma once

#include <vector>

#include "faltung/problem.hpp"

namespace faltung::test {

// One small layer for each kind of solver, with tails in its channels and its width.
std::vector<Problem> typical_layers();

// The edges of geometry.
std::vector<Problem> odd_layers();

// Too large for one block of any cache, along one dimension each.
std::vector<Problem> large_layers();

// Thousands of products in each output.
std::vector<Problem> long_sums();

// Small layers with room for the largest of Winograd's tiles, one of each kind that it transforms.
std::vector<Problem> transformed_layers();

}  // namespace faltung::test
