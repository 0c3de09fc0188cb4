#pragma once

#include <cstdint>
#include <memory>

#include "faltung/executor.hpp"

namespace faltung::python {

// So many of PyTorch's own threads, with no link to PyTorch: `loop` is the address of
// torch_parallel_for, from its stable C interface. Equal counts give the same object, by which the
// plan cache knows it. Call it with the GIL.
std::shared_ptr<Executor> torch_threads(std::uintptr_t loop, int count);

}  // namespace faltung::python
