#pragma once

#include <ucontext.h>

#include <array>
#include <cstddef>
#include <vector>

namespace faltung::test {

// A function with its own stack, which runs in turns with its caller. ucontext only starts it: a
// switch through that costs two system calls, and a kernel switches millions of times.
class Fiber {
 public:
  // `body` must never return.
  explicit Fiber(void (*body)()) : stack_(kStackBytes) {
    getcontext(&start_);
    start_.uc_stack = {.ss_sp = stack_.data(), .ss_size = stack_.size()};
    makecontext(&start_, body, 0);
  }
  Fiber(const Fiber&) = delete;
  Fiber& operator=(const Fiber&) = delete;

  [[gnu::noinline]] void resume() {
    if (__builtin_setjmp(outside_.data()) != 0) return;
    if (started_) jump(inside_);
    started_ = true;
    setcontext(&start_);
  }

  [[gnu::noinline]] void yield() {
    if (__builtin_setjmp(inside_.data()) == 0) jump(outside_);
  }

 private:
  static constexpr std::size_t kStackBytes = 64 << 10;
  using Jump = std::array<void*, 5>;

  // The compiler wants this in another function than the setjmp.
  [[gnu::noinline, noreturn]] static void jump(Jump& to) { __builtin_longjmp(to.data(), 1); }

  std::vector<std::byte> stack_;
  ucontext_t start_{};
  Jump inside_{};
  Jump outside_{};
  bool started_ = false;
};

}  // namespace faltung::test
