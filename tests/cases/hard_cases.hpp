// The rows of hard.jsonl: problems of the kinds that have broken other convolution libraries.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "faltung/problem.hpp"

namespace faltung::test {

struct HardCase {
  std::string why;
  bool transposed = false;
  Dims input;  // channels first, like the output
  Dims weights;
  Geometry geometry;
  std::optional<Dims> output;  // none if the problem must be refused

  Problem problem(Layout layout = Layout::channels_first) const;
};

const std::vector<HardCase>& hard_cases();

}  // namespace faltung::test
