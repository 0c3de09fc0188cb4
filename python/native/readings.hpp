#pragma once

#include <nanobind/nanobind.h>

namespace faltung::python {

// `readings` is a list of (function, value) pairs. Whether each function still returns its value.
// The functions are native and keep the GIL, so unlike a test in Python, this leaves no gap in
// which a signal handler or another thread could make the answer stale.
inline bool still_read_the_same(nanobind::handle readings) {
  for (const nanobind::handle reading : readings) {
    if (!reading[0]().equal(reading[1])) return false;
  }
  return true;
}

}  // namespace faltung::python
