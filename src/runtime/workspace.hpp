#pragma once

#include <cstddef>
#include <span>

#include "runtime/buffer.hpp"

namespace faltung::detail {

// Between runs a thread keeps one workspace: the largest it has needed, up to this size.
inline constexpr std::size_t kMaxKeptWorkspace = std::size_t{256} << 20;

// The working memory of one run: what the caller lent, or else the calling thread's own. That is
// taken from the thread meanwhile, so a run that an executor starts inside this one gets another.
class Workspace {
 public:
  Workspace(std::span<std::byte> lent, std::size_t bytes);
  ~Workspace();
  Workspace(const Workspace&) = delete;
  Workspace& operator=(const Workspace&) = delete;

  std::byte* data() const { return data_; }

 private:
  Buffer own_;
  std::byte* data_;
};

}  // namespace faltung::detail
