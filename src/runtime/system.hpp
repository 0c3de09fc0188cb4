// All that the library asks of the operating system. Beyond POSIX, each call has a fallback.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <thread>

#include "core/target.hpp"

namespace faltung::detail::os {

// Sets the cache sizes that sysfs states, and leaves the others. Tests pass a `root` of their own.
void read_caches(Target& target, const std::string& root = "");

// The tightest CPU quota of this process's cgroup and those above it, rounded up to whole cores.
std::optional<int> cpu_quota(const std::string& root = "");

// The machine's memory, or the tightest limit of those cgroups if that is less.
Index memory_bytes(const std::string& root = "");

// How many CPUs the calling thread or the main thread may run on.
int allowed_cpus();

// The lesser of those two, and at least 1.
int usable_cores(const std::string& root = "");

// Where the calling thread runs now, or -1.
int current_cpu();

// Lets `thread` run on each allowed CPU but `cpu`, unless that is the only one.
void keep_off_cpu(std::thread::native_handle_type thread, int cpu);

// May also return for no reason.
void sleep_while_equal(std::atomic<std::uint32_t>& word, std::uint32_t value);
void wake_sleepers(std::atomic<std::uint32_t>& word);

struct ForkHandlers {
  void (*before)() = nullptr;
  void (*in_parent)() = nullptr;
  void (*in_child)() = nullptr;
};

// False if the handlers could not be registered.
bool call_at_fork(const ForkHandlers& handlers) noexcept;

inline constexpr std::size_t kHugePage = std::size_t{2} << 20;

// Readable and writable pages, or null. The first kind is present at once; the second starts at a
// multiple of kHugePage and is backed by huge pages where the system agrees.
std::byte* map_pages(std::size_t bytes);
std::byte* map_huge_pages(std::size_t bytes);
void unmap_pages(std::byte* pages, std::size_t bytes);

// Trades the right to write for the right to execute. False if the system forbids it.
bool make_executable(std::byte* pages, std::size_t bytes);

}  // namespace faltung::detail::os
