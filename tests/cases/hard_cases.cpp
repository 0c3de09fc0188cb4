#include "cases/hard_cases.hpp"

#include <fstream>
#include <nlohmann/json.hpp>
#include <stdexcept>

#include "support/strides.hpp"

namespace faltung::test {
namespace {

Dims to_dims(const nlohmann::json& numbers) {
  return Dims(numbers.get<std::vector<Index>>());
}

HardCase parse_row(const nlohmann::json& row) {
  HardCase hard{.why = row.at("why"),
                .transposed = row.at("op") == "conv_transpose",
                .input = to_dims(row.at("input")),
                .weights = to_dims(row.at("weights"))};
  Dims begin;
  Dims end;
  for (const nlohmann::json& pair : row.at("padding")) {
    begin.push_back(pair.at(0));
    end.push_back(pair.at(1));
  }
  hard.geometry = {.stride = to_dims(row.at("stride")),
                   .padding = Padding::uneven(begin, end),
                   .dilation = to_dims(row.at("dilation")),
                   .groups = row.at("groups")};
  if (hard.transposed) hard.geometry.output_padding = to_dims(row.at("output_padding"));
  if (row.at("output") != "refuse") hard.output = to_dims(row.at("output"));
  return hard;
}

std::vector<HardCase> read_rows() {
  std::ifstream file(FALTUNG_HARD_CASES);
  if (!file) throw std::runtime_error("cannot read " FALTUNG_HARD_CASES);
  std::vector<HardCase> rows;
  for (std::string line; std::getline(file, line);) {
    rows.push_back(parse_row(nlohmann::json::parse(line)));
  }
  return rows;
}

}  // namespace

Problem HardCase::problem(Layout layout) const {
  Geometry placed = geometry;
  placed.layout = layout;
  const Dims shape = in_layout(input, layout);
  return transposed ? Problem::conv_transpose(shape, weights, placed)
                    : Problem::conv(shape, weights, placed);
}

const std::vector<HardCase>& hard_cases() {
  static const std::vector<HardCase> rows = read_rows();
  return rows;
}

}  // namespace faltung::test
