#include "checksum.hpp"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>
#include <atomic>
#include <bit>

#include "core/index.hpp"

namespace faltung::python {

void Checksum::add(std::span<const std::byte> memory) {
  for (std::size_t at = 0; at < memory.size(); at += kChunkBytes) {
    chunks_.push_back(memory.subspan(at, std::min(kChunkBytes, memory.size() - at)));
  }
  bytes_ += memory.size();
}

// Each chunk's address seeds its hash, so the hashes can be added in any order.
std::uint64_t Checksum::sum_of(Index first_chunk, Index end_chunk) const {
  std::uint64_t sum = 0;
  for (Index i = first_chunk; i < end_chunk; ++i) {
    const std::span<const std::byte> chunk = chunks_[i];
    sum += XXH3_64bits_withSeed(chunk.data(), chunk.size(),
                                std::bit_cast<std::uintptr_t>(chunk.data()));
  }
  return sum;
}

std::uint64_t Checksum::compute() const {
  return sum_of(0, std::ssize(chunks_));
}

std::uint64_t Checksum::compute(Executor& executor) const {
  struct Job {
    const Checksum& checksum;
    Index tasks;
    std::atomic<std::uint64_t> sum = 0;
  } job{.checksum = *this, .tasks = std::min<Index>(executor.workers(), std::ssize(chunks_))};
  const Executor::Task add_share = [](void* context, Index task, int /*worker*/) {
    auto& [checksum, tasks, sum] = *static_cast<Job*>(context);
    const detail::Range share = detail::even_piece(std::ssize(checksum.chunks_), tasks, task);
    sum += checksum.sum_of(share.begin, share.end);
  };
  executor.parallel_for(job.tasks, add_share, &job);
  return job.sum;
}

}  // namespace faltung::python
