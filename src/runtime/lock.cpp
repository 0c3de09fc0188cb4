#include "runtime/lock.hpp"

#include <array>
#include <bit>
#include <cstdint>

#include "runtime/system.hpp"

namespace faltung::detail {
namespace {

struct alignas(128) PaddedMutex {  // x86 fetches cache lines in pairs
  std::mutex mutex;
};

// A prime count spreads aligned addresses evenly.
constinit std::array<PaddedMutex, 31> mutexes;

void lock_all() {
  for (PaddedMutex& each : mutexes) each.mutex.lock();
}

void unlock_all() {
  for (PaddedMutex& each : mutexes) each.mutex.unlock();
}

[[maybe_unused]] const bool kForkWaits =
    os::call_at_fork({.before = lock_all, .in_parent = unlock_all, .in_child = unlock_all});

}  // namespace

std::unique_lock<std::mutex> lock_object(const void* object) {
  return std::unique_lock(mutexes[std::bit_cast<std::uintptr_t>(object) % mutexes.size()].mutex);
}

}  // namespace faltung::detail
