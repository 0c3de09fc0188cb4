#pragma once

#include <sys/mman.h>

#include <map>

#include "core/message.hpp"
#include "faltung/error.hpp"
#include "gpu/runtime/driver.hpp"

namespace faltung::bench {

// Stands in for an H100 in a dry run. It checks each launch against that chip's limits and runs
// none. Its memory is only a range of addresses, so the host faults if it reads any.
class IdleDriver final : public detail::gpu::Driver {
 public:
  std::vector<std::string> list() const override { return {"A dry run, with no timings"}; }
  int current() const override { return 0; }
  detail::gpu::Chip chip() const override {
    return {.processors = 132,
            .shared_bytes = 227 << 10,
            .matrix_unit = detail::gpu::MatrixUnit::mma_sync};
  }

  std::optional<int> owner(const void* data) const override {
    auto block = sizes_.upper_bound(static_cast<const std::byte*>(data));
    if (block == sizes_.begin()) return std::nullopt;
    const auto& [first, bytes] = *--block;
    return data < first + bytes ? std::optional(0) : std::nullopt;
  }

  std::byte* allocate(std::size_t bytes) const override {
    void* const data = mmap(nullptr, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (data == MAP_FAILED) throw Error(detail::concat("cannot reserve ", bytes, " bytes"));
    sizes_[static_cast<std::byte*>(data)] = bytes;
    return static_cast<std::byte*>(data);
  }
  void release(std::byte* data) const noexcept override {
    munmap(data, sizes_.extract(data).mapped());
  }
  std::byte* allocate_in(Stream /*stream*/, std::size_t /*bytes*/) const override {
    throw Error("a timed call allocated its workspace");
  }
  void release_in(Stream /*stream*/, std::byte* /*data*/) const noexcept override {}

  void copy(void* /*to*/, const void* /*from*/, std::size_t /*bytes*/) const override {}
  void wait(Stream /*stream*/) const override {}
  void wait_for_device() const override {}
  void clear(Stream /*stream*/, void* /*data*/, std::size_t /*bytes*/) const override {}

  void launch(Stream /*stream*/, const detail::gpu::Launch& launch) const override {
    if (launch.blocks > 0 && launch.threads > 0 && launch.shared_bytes <= chip().shared_bytes)
      return;
    throw Error(detail::concat("an H100 would refuse ", launch.blocks, " blocks of ",
                               launch.threads, " threads and ", launch.shared_bytes,
                               " shared bytes"));
  }

 private:
  mutable std::map<const std::byte*, std::size_t> sizes_;
};

}  // namespace faltung::bench
