// ResNet's first layer in C++, and what a refusal looks like.
#include <faltung/faltung.hpp>
#include <iostream>
#include <vector>

int main() {
  using namespace faltung;
  const std::vector<float> x(3 * 224 * 224, 1), w(64 * 3 * 7 * 7, 0.5), bias(64, 2);
  std::vector<float> y(64 * 112 * 112);

  Problem problem = Problem::conv({1, 3, 224, 224}, {64, 3, 7, 7}, {.stride = 2, .padding = 3});
  problem.activation = {Activation::Kind::relu};
  const Plan plan(problem);
  const Weights weights(w, {.bias = bias});
  plan.run(x, weights, y);
  std::cout.precision(3);
  std::cout << "corner " << y[0] << '\n';

  try {
    plan.run(bias, weights, y);
  } catch (const InvalidArgument& error) {
    std::cout << error.what() << '\n';
  }
}
