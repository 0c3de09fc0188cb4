#include "support/kinds.hpp"

#include "core/element.hpp"
#include "support/strides.hpp"

namespace faltung::test {
namespace {

std::vector<Kind> list_kinds() {
  using enum DType;
  std::vector<Kind> list;
  for (const Pass pass : kPasses) {
    for (const DType type : {f32, f64, f16, bf16}) list.push_back({pass, type, type, type});
    for (const DType narrow : {f16, bf16}) {
      list.push_back({pass, narrow, f32, narrow});
      list.push_back({pass, f32, f32, f32, narrow});
    }
  }
  for (const DType real : {f32, f16, bf16}) list.push_back({Pass::forward, real, s8, real});
  list.push_back({Pass::grad_input, f32, s8, f32});
  for (const DType x : {u8, s8}) {
    for (const DType w : {u8, s8}) {
      for (const DType y : {s32, u8, s8}) list.push_back({Pass::forward, x, w, y});
    }
  }
  return list;
}

}  // namespace

std::span<const Kind> kinds() {
  static const std::vector<Kind> list = list_kinds();
  return list;
}

Problem with_kind(Problem problem, const Kind& kind) {
  problem.pass = kind.pass;
  problem.x.type = kind.x;
  problem.w.type = kind.w;
  problem.y.type = kind.y;
  problem.compute = kind.compute;
  return problem;
}

bool fits(const Problem& problem, Layout layout) {
  return layout != Layout::blocked4 ||
         (problem.in_channels % 4 == 0 && problem.out_channels % 4 == 0);
}

std::vector<Problem> in_every_layout(Problem problem) {
  std::vector<Problem> problems;
  for (const Layout layout : kLayouts) {
    problem.layout = layout;
    if (fits(problem, layout)) problems.push_back(problem);
  }
  return problems;
}

Index multiply_adds(const Problem& problem) {
  return element_count(problem.y_shape()) *
         (element_count(problem.w_shape()) / problem.out_channels);
}

DType bias_type(const Problem& problem) {
  if (detail::is_integer(problem.x.type)) return DType::s32;
  return detail::is_integer(problem.w.type) ? DType::f32 : problem.w.type;
}

Storage& input_of(Problem& problem) {
  return problem.pass == Pass::grad_input ? problem.y : problem.x;
}

Storage& result_of(Problem& problem) {
  return problem.pass == Pass::grad_input ? problem.x : problem.y;
}

Dims input_shape(const Problem& problem) {
  return problem.pass == Pass::grad_input ? problem.y_shape() : problem.x_shape();
}

Dims result_shape(const Problem& problem) {
  return problem.pass == Pass::grad_input ? problem.x_shape() : problem.y_shape();
}

}  // namespace faltung::test
