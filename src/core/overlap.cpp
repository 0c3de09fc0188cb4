#include "core/overlap.hpp"

#include <array>
#include <bit>
#include <cstdlib>
#include <numeric>

namespace faltung::detail {
namespace {

// Slices and transposes of one array take a handful of steps; this many take about a millisecond.
constexpr Index kSearchSteps = 100'000;

// The values of step[0] * i[0] + step[1] * i[1] + ..., where each i[k] runs from 0 to last[k].
class StridedSum {
 public:
  void add(Index step, Index last) {
    if (step == 0 || last == 0) return;
    std::size_t i = size_++;
    terms_[i] = {.step = std::abs(step), .last = last};
    for (; i > 0 && terms_[i - 1].step > terms_[i].step; --i) std::swap(terms_[i - 1], terms_[i]);
  }

  bool may_equal(Index value) {
    simplify();
    return search(size_, value);
  }

 private:
  struct Term {
    Index step = 0;
    Index last = 0;
    Index reach = 0;    // the largest sum of this term and those before it
    Index divisor = 0;  // of all such sums
  };

  // Joins each term to a finer one that fills all its gaps.
  void simplify() {
    std::size_t kept = 0;
    for (std::size_t i = 0; i < size_; ++i) {
      const Term term = terms_[i];
      Term& finer = terms_[kept == 0 ? 0 : kept - 1];
      if (kept > 0 && term.step % finer.step == 0 && term.step / finer.step <= finer.last + 1) {
        finer.last += term.last * (term.step / finer.step);
      } else {
        terms_[kept++] = term;
      }
    }
    size_ = kept;
    Index reach = 0;
    Index divisor = 0;
    for (Term& term : std::span(terms_).first(size_)) {
      term.reach = reach += term.step * term.last;
      term.divisor = divisor = std::gcd(divisor, term.step);
    }
  }

  // Tries each index of the coarsest term that leaves the others something they could reach.
  bool search(std::size_t count, Index value) {
    if (count == 0) return value == 0;
    if (++steps_ > kSearchSteps) return true;
    const Term& term = terms_[count - 1];
    if (value % term.divisor != 0) return false;
    const Index others = term.reach - term.step * term.last;
    const Index last = std::min(term.last, floor_div(value, term.step));
    for (Index i = std::max<Index>(ceil_div(value - others, term.step), 0); i <= last; ++i) {
      if (search(count - 1, value - i * term.step)) return true;
    }
    return false;
  }

  std::array<Term, 2 * (Dims::kCapacity + 1)> terms_{};  // finest first
  std::size_t size_ = 0;
  Index steps_ = 0;
};

void add_bytes(StridedSum& sum, const Placement& tensor) {
  const Index element = size_of(tensor.type);
  sum.add(1, element - 1);
  for (std::size_t i = 0; i < tensor.shape.size(); ++i) {
    sum.add(tensor.strides[i] * element, tensor.shape[i] - 1);
  }
}

}  // namespace

bool overlap(const void* a_data, const Placement& a, const void* b_data, const Placement& b) {
  if (a.bytes.empty() || b.bytes.empty()) return false;
  // A shared byte lies some way up from a's lowest byte, and the rest of the way down from b's
  // highest.
  const std::uintptr_t way = reinterpret_cast<std::uintptr_t>(b_data) -
                             reinterpret_cast<std::uintptr_t>(a_data) +
                             static_cast<std::uintptr_t>(b.bytes.end - 1 - a.bytes.begin);
  if (way > static_cast<std::uintptr_t>(a.bytes.size() + b.bytes.size() - 2)) return false;
  StridedSum sum;
  add_bytes(sum, a);
  add_bytes(sum, b);
  return sum.may_equal(static_cast<Index>(way));
}

bool overlaps_itself(const Placement& tensor) {
  if (tensor.bytes.empty()) return false;
  // Two indices of one element first differ in some dimension. They are 1 to size - 1 apart there,
  // and 1 - size to size - 1 apart in each later one.
  for (std::size_t first = 0; first < tensor.shape.size(); ++first) {
    if (tensor.shape[first] == 1) continue;
    StridedSum sum;
    sum.add(tensor.strides[first], tensor.shape[first] - 2);
    Index value = -std::abs(tensor.strides[first]);
    for (std::size_t i = first + 1; i < tensor.shape.size(); ++i) {
      sum.add(tensor.strides[i], 2 * (tensor.shape[i] - 1));
      value += std::abs(tensor.strides[i]) * (tensor.shape[i] - 1);
    }
    if (value >= 0 && sum.may_equal(value)) return true;
  }
  return false;
}

}  // namespace faltung::detail
