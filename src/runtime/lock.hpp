#pragma once

#include <mutex>

namespace faltung::detail {

// Locks the object at this address. Unlike a mutex of the object's own, this is safe across a
// fork, which waits until no such lock is held. Objects may share a mutex, so hold one lock at a
// time, and briefly.
[[nodiscard]] std::unique_lock<std::mutex> lock_object(const void* object);

}  // namespace faltung::detail
