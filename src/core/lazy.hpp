#pragma once

#include <atomic>
#include <memory>

namespace faltung::detail {

// A value that is made on first use. It replaces a function's static variable, whose hidden lock
// would stay shut in the child of a fork that came during the initialisation. Threads that arrive
// together each make a value, and all take the first. It is never destroyed, since threads may
// still use it while the process exits.
template <class T>
class Lazy {
 public:
  template <class Make>
  T& get(Make make) {
    T* value = value_.load(std::memory_order_acquire);
    if (value != nullptr) return *value;
    auto made = std::make_unique<T>(make());
    const bool first = value_.compare_exchange_strong(value, made.get(), std::memory_order_acq_rel);
    return first ? *made.release() : *value;
  }

  // The next use makes a new value. References to the old one stay valid.
  void forget() { value_.store(nullptr, std::memory_order_relaxed); }

 private:
  std::atomic<T*> value_ = nullptr;
};

}  // namespace faltung::detail
