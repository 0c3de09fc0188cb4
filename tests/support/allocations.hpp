// Watches and fails the allocations of every thread: calls of operator new, and of mmap. A program
// gets this by linking faltung_test_allocations.
#pragma once

namespace faltung::test {

struct Allocations {
  long calls = 0;
  long bytes = 0;
  long held = 0;  // blocks and pages not yet given back

  static Allocations so_far();

  // Grants this many more calls.
  static void refuse_after(long granted);
  static void stop_refusing();
};

}  // namespace faltung::test
