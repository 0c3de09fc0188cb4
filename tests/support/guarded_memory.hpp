#pragma once

#include <cstddef>
#include <span>

namespace faltung::test {

// Which end of a buffer touches an unmapped page.
enum class Placement { at_end, at_start };

// Whole pages between two unmapped ones. A step outside faults, even in generated code, which no
// sanitizer sees.
class GuardedMemory {
 public:
  explicit GuardedMemory(std::size_t at_least);
  ~GuardedMemory();
  GuardedMemory(const GuardedMemory&) = delete;
  GuardedMemory& operator=(const GuardedMemory&) = delete;

  std::span<std::byte> all() const { return pages_; }

  // The first or the last `size` bytes.
  std::span<std::byte> place(std::size_t size, Placement placement) const {
    return placement == Placement::at_start ? pages_.first(size) : pages_.last(size);
  }

  void make_read_only() const;

 private:
  std::span<std::byte> pages_;
};

}  // namespace faltung::test
