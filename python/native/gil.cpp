#include "gil.hpp"

#include <nanobind/nanobind.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>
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

bool any_handler_raised() {
  return PyErr_CheckSignals() != 0;
}

// It asks the built-in module behind `signal`, since any Python code would run the other handlers.
bool ctrl_c_raised() {
  PyObject* const signals = PyDict_GetItemString(PyImport_GetModuleDict(), "_signal");
  if (signals == nullptr) return false;
  const nanobind::object handler =
      nanobind::steal(PyObject_CallMethod(signals, "getsignal", "i", SIGINT));
  if (!handler.is_valid()) return true;
  if (!handler.is(nanobind::getattr(signals, "default_int_handler", nanobind::handle())) ||
      PyOS_InterruptOccurred() == 0) {
    return false;
  }
  PyErr_SetNone(PyExc_KeyboardInterrupt);
  return true;
}

// What is raised stays set in the thread's state.
template <bool (*Raised)()>
bool poll_signals() noexcept {
  const bool on_main_thread = syscall(SYS_gettid) == getpid();
  if (!on_main_thread) return false;
  take_gil(PyGILState_GetThisThreadState());
  const bool raised = Raised();
  PyEval_SaveThread();
  return raised;
}

}  // namespace

void without_gil(Handlers handlers, detail::FunctionRef<void()> work) {
  detail::Interrupt interrupt(handlers == Handlers::meanwhile ? poll_signals<any_handler_raised>
                                                              : poll_signals<ctrl_c_raised>);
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
