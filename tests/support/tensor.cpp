#include "support/tensor.hpp"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <stdexcept>

#include "core/element.hpp"
#include "core/message.hpp"

namespace faltung::test {
namespace {

constexpr std::byte kNan{0xff};   // in every floating-point type
constexpr std::byte kMark{0xa5};  // not NaN, or a copy of an input's gap would pass for it

std::vector<Index> element_offsets(const Dims& shape, const Dims& strides, Layout layout) {
  std::vector<std::size_t> order(shape.size());
  std::iota(order.begin(), order.end(), 0);
  if (layout != Layout::channels_first) {
    // The last dimension counts channels, all of them or those of a block.
    const auto place = order.begin() + (layout == Layout::blocked4 ? 2 : 1);
    std::rotate(place, order.end() - 1, order.end());
  }
  std::vector<Index> offsets{0};
  for (const std::size_t dimension : order) {
    const Index size = shape[dimension];
    std::vector<Index> finer(offsets.size() * size);
    auto next = finer.begin();
    for (const Index offset : offsets) {
      for (Index i = 0; i < size; ++i) *next++ = offset + i * strides[dimension];
    }
    offsets = std::move(finer);
  }
  return offsets;
}

Dims dense_strides(const Dims& shape) {
  Dims strides = shape;
  Index step = 1;
  for (std::size_t i = shape.size(); i-- > 0; step *= shape[i]) strides[i] = step;
  return strides;
}

void fill(std::span<std::byte> bytes, std::byte value) {
  if (!bytes.empty()) std::memset(bytes.data(), static_cast<int>(value), bytes.size());
}

// Most of the suite's time would go into these two if f32 were not inline.
double load(const View& view, Index offset) {
  if (view.type != DType::f32) return detail::load_element(view.data, view.type, offset);
  float value = 0;
  std::memcpy(&value, static_cast<std::byte*>(view.data) + offset * 4, sizeof value);
  return value;
}

void store(const View& view, Index offset, double value) {
  if (view.type != DType::f32) return detail::store_element(view.data, view.type, offset, value);
  const auto narrow = static_cast<float>(value);
  std::memcpy(static_cast<std::byte*>(view.data) + offset * 4, &narrow, sizeof narrow);
}

}  // namespace

Tensor::Tensor(const Dims& shape, const Storage& storage, Layout layout, const Site& site)
    : offsets_(element_offsets(
          shape, storage.strides.empty() ? dense_strides(shape) : storage.strides, layout)) {
  const Index size = size_of(storage.type);
  const Index lowest = offsets_.empty() ? 0 : std::ranges::min(offsets_);
  const Index span = offsets_.empty() ? 0 : std::ranges::max(offsets_) - lowest + 1;
  const auto bytes = static_cast<std::size_t>(span * size + site.misalignment);
  memory_ = std::make_unique<GuardedMemory>(bytes);
  fill(memory_->all(), kNan);

  std::byte* first = memory_->place(bytes, site.placement).data();
  if (site.placement == Placement::at_start) first += site.misalignment;
  view_ = View(first - lowest * size, storage.type, shape, storage.strides);
}

Tensor::Tensor(const Dims& shape, DType type, const Elements& elements)
    : Tensor(shape, Storage{type}) {
  assign(elements);
}

void Tensor::assign(const Elements& elements) {
  if (elements.size() != offsets_.size()) {
    throw std::length_error(
        detail::concat(elements.size(), " values for ", offsets_.size(), " elements"));
  }
  for (std::size_t i = 0; i < offsets_.size(); ++i) store(view_, offsets_[i], elements[i]);
}

Elements Tensor::elements() const {
  Elements elements(offsets_.size());
  for (std::size_t i = 0; i < offsets_.size(); ++i) elements[i] = load(view_, offsets_[i]);
  return elements;
}

void Tensor::poison() {
  fill(memory_->all(), kMark);
  paint_elements(memory_->all(), kNan);
}

bool Tensor::marks_intact() const {
  std::vector<std::byte> copy(memory_->all().begin(), memory_->all().end());
  paint_elements(copy, kMark);
  return copy.empty() ||
         (copy[0] == kMark && std::memcmp(copy.data(), copy.data() + 1, copy.size() - 1) == 0);
}

void Tensor::paint_elements(std::span<std::byte> pages, std::byte value) const {
  const Index size = size_of(view_.type);
  const Index origin = static_cast<std::byte*>(view_.data) - memory_->all().data();
  if (view_.strides.empty()) return fill(pages.subspan(origin, std::ssize(offsets_) * size), value);
  for (const Index offset : offsets_) fill(pages.subspan(origin + offset * size, size), value);
}

}  // namespace faltung::test
