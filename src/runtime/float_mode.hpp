#pragma once

#include <cstdint>

#if !defined(__x86_64__) && !defined(__aarch64__)
#include <cfenv>
#endif

namespace faltung::detail {

enum class Subnormals { keep, flush };

// While it lives, this thread rounds to nearest and takes no floating-point traps. Afterwards the
// mode and the exception flags are as they were.
class FloatMode {
 public:
  explicit FloatMode(Subnormals subnormals) : found_(read()) { enter(subnormals); }
  ~FloatMode() { write(found_); }
  FloatMode(const FloatMode&) = delete;
  FloatMode& operator=(const FloatMode&) = delete;

 private:
#if defined(__x86_64__)
  using State = std::uint32_t;  // MXCSR

  static State read() {
    State state = 0;
    asm volatile("stmxcsr %0" : "=m"(state) : : "memory");
    return state;
  }
  static void write(State state) { asm volatile("ldmxcsr %0" : : "m"(state) : "memory"); }
  void enter(Subnormals subnormals) const {
    constexpr State kFlags = 0x003f;  // changing these is slow, and they do no harm
    constexpr State kNoTraps = 0x1f80;
    constexpr State kFlush = 0x8040;  // FTZ for results, DAZ for operands
    write((found_ & kFlags) | kNoTraps | (subnormals == Subnormals::flush ? kFlush : 0));
  }
#elif defined(__aarch64__)
  struct State {
    std::uint64_t control = 0;
    std::uint64_t flags = 0;
  };

  static State read() {
    State state;
    asm volatile("mrs %0, fpcr; mrs %1, fpsr" : "=r"(state.control), "=r"(state.flags)::"memory");
    return state;
  }
  static void write(State state) {
    asm volatile("msr fpcr, %0; msr fpsr, %1" : : "r"(state.control), "r"(state.flags) : "memory");
  }
  void enter(Subnormals subnormals) const {
    constexpr std::uint64_t kFlush = std::uint64_t{1} << 24;
    write({subnormals == Subnormals::flush ? kFlush : 0, found_.flags});
  }
#else
  using State = std::fenv_t;

  static State read() {
    State state;
    std::fegetenv(&state);
    return state;
  }
  static void write(const State& state) { std::fesetenv(&state); }
  static void enter(Subnormals /*subnormals*/) { std::fesetenv(FE_DFL_ENV); }
#endif

  State found_;
};

}  // namespace faltung::detail
