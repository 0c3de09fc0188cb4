#include "core/placement.hpp"

#include "core/require.hpp"

namespace faltung {

void Dims::push_back(Index value) {
  if (size_ == kCapacity) {
    detail::reject("a shape, or a list of strides, has too many values; the most is ", kCapacity);
  }
  values_[size_++] = value;
}

namespace detail {

Placement place(std::string_view name, DType type, const Dims& shape, const Dims& strides) {
  if (size_of(type) == 0) require_enumerator(concat("the type of ", name), type);
  if (!strides.empty() && strides.size() != shape.size()) {
    reject(name, " has strides ", to_string(strides), " for shape ", to_string(shape),
           "; give one for each dimension, or none");
  }
  Placement placement{type, shape, shape};
  const Magnitude element = size_of(type);
  Magnitude dense_bytes = element;
  Magnitude below = 0;
  Magnitude above = element;
  Index next = 1;
  for (std::size_t i = shape.size(); i-- > 0;) {
    if (shape[i] < 0) reject(name, " has shape ", to_string(shape), "; sizes cannot be negative");
    const Index size = std::max<Index>(shape[i], 1);
    const Index stride = strides.empty() || size == 1 ? next : strides[i];
    Magnitude& side = stride < 0 ? below : above;
    side = side + element * stride * (size - 1);
    dense_bytes = dense_bytes * size;
    if (std::max(dense_bytes.value(), (below + above).value()) > kMaxBytes) {
      reject(name, " has shape ", to_string(shape), strides.empty() ? "" : " and strides ",
             strides.empty() ? "" : to_string(strides), "; it must span at most 2^56 bytes");
    }
    placement.strides[i] = stride;
    next = stride * size;
  }
  if (std::ranges::find(shape, 0) == shape.end()) placement.bytes = {-below.value(), above.value()};
  return placement;
}

}  // namespace detail
}  // namespace faltung
