#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "faltung/executor.hpp"

namespace faltung::python {

// Tells whether memory has changed. The result depends on every bit and on where that bit lies, but
// not on the number of threads. That of several stretches is the sum of their own, modulo 2^64.
class Checksum {
 public:
  // The memory must stay readable for as long as `compute` is called.
  void add(std::span<const std::byte> memory);

  // Whether the work is too little to share among threads.
  bool is_brief() const { return bytes_ <= kChunkBytes; }

  std::uint64_t compute() const;
  std::uint64_t compute(Executor& executor) const;

 private:
  // A few microseconds of work.
  static constexpr std::size_t kChunkBytes = std::size_t{64} << 10;

  std::uint64_t sum_of(Index first_chunk, Index end_chunk) const;

  std::vector<std::span<const std::byte>> chunks_;
  std::size_t bytes_ = 0;
};

}  // namespace faltung::python
