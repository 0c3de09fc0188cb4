#include "runtime/workspace.hpp"

#include <algorithm>

#include "runtime/system.hpp"

namespace faltung::detail {
namespace {

// From here on, scattered small pages start to collide in L2. A thread has only one workspace, so
// rounding it up to a huge page wastes little.
constexpr std::size_t kCacheSized = std::size_t{128} << 10;

// The calling thread's spare buffer. Null once the thread's destructors have reached it, since
// later ones may still run plans.
Buffer* spare() {
  thread_local bool ended = false;
  struct Keeper {
    Buffer buffer;
    ~Keeper() { ended = true; }
  };
  if (ended) return nullptr;
  thread_local Keeper keeper;
  return &keeper.buffer;
}

}  // namespace

Workspace::Workspace(std::span<std::byte> lent, std::size_t bytes) : data_(lent.data()) {
  if (!lent.empty() || bytes == 0) return;
  if (Buffer* kept = spare(); kept != nullptr && kept->size() >= bytes) {
    own_ = std::move(*kept);
  } else {
    own_ = Buffer(bytes < kCacheSized ? bytes : std::max(bytes, os::kHugePage));
  }
  data_ = own_.data();
}

Workspace::~Workspace() {
  if (own_.size() == 0 || own_.size() > kMaxKeptWorkspace) return;
  Buffer* kept = spare();
  if (kept != nullptr && kept->size() < own_.size()) *kept = std::move(own_);
}

}  // namespace faltung::detail
