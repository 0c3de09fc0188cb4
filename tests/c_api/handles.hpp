// The C interface made short to call from tests. It is a translation, so they judge it against the
// C++ one.
#pragma once

#include <gmock/gmock.h>

#include <vector>

#include "faltung/faltung.h"
#include "faltung/faltung.hpp"

namespace faltung {

using testing::ElementsAre;
using testing::HasSubstr;
using Floats = std::vector<float>;
using PlanHandle = std::unique_ptr<faltung_plan, void (*)(faltung_plan*)>;
using WeightsHandle = std::unique_ptr<faltung_weights, void (*)(faltung_weights*)>;

inline void ok(faltung_status status) {
  if (status != FALTUNG_OK) throw std::runtime_error(faltung_last_error());
}

MATCHER_P2(fails, status, words, "") {
  *result_listener << faltung_last_error();
  return arg == status && testing::Value(faltung_last_error(), HasSubstr(words));
}

inline auto invalid(const char* words) {
  return fails(FALTUNG_INVALID_ARGUMENT, words);
}

inline Floats ramp(std::size_t count) {
  Floats values(count);
  for (std::size_t i = 0; i < count; ++i) values[i] = static_cast<float>(i * 7 % 11) - 5;
  return values;
}

template <class T>
faltung_view flat(std::vector<T>& values) {
  return {values.data(), static_cast<int>(DTypeOf<T>::value), {1, {std::ssize(values)}}};
}

inline Dims dims(const faltung_dims& given) {
  return Dims(std::span(given.values, static_cast<std::size_t>(given.count)));
}

inline faltung_problem parse(const std::string& text) {
  faltung_problem problem{sizeof problem};
  ok(faltung_problem_parse(text.c_str(), &problem));
  return problem;
}

inline std::string text_of(const faltung_problem& problem) {
  std::size_t length = 0;
  ok(faltung_problem_to_string(&problem, nullptr, 0, &length));
  std::string text(length, '?');
  ok(faltung_problem_to_string(&problem, text.data(), length + 1, nullptr));
  return text;
}

inline PlanHandle make_plan(const std::string& text, const faltung_options* options = nullptr) {
  const faltung_problem problem = parse(text);
  faltung_plan* plan = nullptr;
  ok(faltung_plan_create(&problem, options, &plan));
  return {plan, faltung_plan_destroy};
}

inline WeightsHandle make_weights(const faltung_view& taps,
                                  const faltung_weight_extras* extras = nullptr,
                                  decltype(faltung_weights_create) make = faltung_weights_create) {
  faltung_weights* weights = nullptr;
  ok(make(&taps, extras, &weights));
  return {weights, faltung_weights_destroy};
}

}  // namespace faltung
