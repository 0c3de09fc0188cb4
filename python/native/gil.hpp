#pragma once

#include <cstdint>

#include "core/function_ref.hpp"

namespace faltung::python {

// When Python's signal handlers run, for work on the main thread.
enum class Handlers : std::uint8_t {
  meanwhile,
  // For work on PyTorch's tensors. A handler could free their memory, and PyTorch forbids some of
  // its own functions inside its parallel loop. Python's own handler of Ctrl-C still ends the work.
  afterwards,
};

// Calls `work` with the GIL released. If a signal handler raises meanwhile, as that of Ctrl-C does,
// the library's work ends early and this throws the error.
void without_gil(Handlers handlers, detail::FunctionRef<void()> work);

}  // namespace faltung::python
