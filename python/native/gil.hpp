#pragma once

#include "core/function_ref.hpp"

namespace faltung::python {

// Calls `work` with the GIL released. On the main thread, Python's signal handlers run meanwhile.
// If one raises, as that of Ctrl-C does, the library's work ends early and this throws the error.
void without_gil(detail::FunctionRef<void()> work);

}  // namespace faltung::python
