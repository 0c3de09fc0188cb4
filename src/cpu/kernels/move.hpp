// Strided copies, which bring blocks of a tensor into the form a kernel wants, and back.
#pragma once

#include <cstddef>

#include "faltung/view.hpp"

namespace faltung::detail {

// One loop of a copy; strides count elements.
struct Loop {
  Index count = 1;
  Index from = 0;
  Index to = 0;
};

// Three nested loops. It is a transposition when `inner` is contiguous in the destination and
// `across` in the source.
template <class Element>
struct BasicMove {
  const Element* from = nullptr;
  Element* to = nullptr;
  Loop inner;
  Loop across;
  Loop outer;
};

using Move = BasicMove<float>;

// Changes the type of rows that are contiguous on both sides. Strides still count elements.
using Converter = void (*)(const BasicMove<std::byte>& rows);

}  // namespace faltung::detail
