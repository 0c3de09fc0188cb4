#include "gil.hpp"

#include <nanobind/nanobind.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <exception>

#include "runtime/interrupt.hpp"

namespace faltung::python {
namespace {

// Before version 3.14, Python ends a daemon thread that wants the GIL during exit by unwinding its
// stack, which aborts the process at the first noexcept function. This holds such a thread until
// the process is gone, as later versions do.
[[gnu::noinline]] void take_gil(PyThreadState* thread) {
  struct Guard {
    bool unwinding = true;
    ~Guard() {
      while (unwinding) pause();
    }
  } guard;
  PyEval_RestoreThread(thread);
  guard.unwinding = false;
}

// What a handler raises stays set in the thread's state.
bool signal_handler_raised() noexcept {
  const bool on_main_thread = syscall(SYS_gettid) == getpid();
  if (!on_main_thread) return false;
  take_gil(PyGILState_GetThisThreadState());
  const bool raised = PyErr_CheckSignals() != 0;
  PyEval_SaveThread();
  return raised;
}

}  // namespace

void without_gil(detail::FunctionRef<void()> work) {
  detail::Interrupt interrupt(signal_handler_raised);
  std::exception_ptr failure;
  PyThreadState* const thread = PyEval_SaveThread();
  try {
    const detail::Interrupt::Scope scope(&interrupt);
    work();
  } catch (...) {
    failure = std::current_exception();
  }
  take_gil(thread);
  if (PyErr_Occurred() != nullptr) throw nanobind::python_error();
  if (failure) std::rethrow_exception(failure);
}

}  // namespace faltung::python
