// A GPU for tests. Its memory is the heap's, so AddressSanitizer sees every access.
#pragma once

#include <array>
#include <map>
#include <set>

#include "gpu/emulator/block.hpp"

namespace faltung::test {

// Few processors and little cache, so that small problems are split and cut into chunks.
inline constexpr std::array kArchitectures{
    Architecture{"sm_90",
                 Device::cuda,
                 32,
                 true,
                 {4, 227 << 10, detail::gpu::MatrixUnit::mma_sync, 96 << 10}},
    Architecture{
        "gfx90a", Device::hip, 64, false, {4, 64 << 10, detail::gpu::MatrixUnit::mfma, 96 << 10}},
    Architecture{
        "gfx1030", Device::hip, 32, false, {4, 64 << 10, detail::gpu::MatrixUnit::none, 96 << 10}},
};

// Serves its architecture's device for as long as it lives. Work is done as soon as it is queued.
class Emulator final : public detail::gpu::Driver {
 public:
  struct Log {
    int allocations = 0;
    int waits = 0;
    int launches = 0;
    std::set<Stream> streams;
  };

  explicit Emulator(const Architecture& architecture);
  ~Emulator() override;
  Emulator(const Emulator&) = delete;
  Emulator& operator=(const Emulator&) = delete;

  // What has been asked of it since the last call.
  Log take_log();
  std::size_t live_allocations() const { return memory_.size(); }

  // From now on a launch runs only its first and last `count` blocks, for tensors too large to
  // fill.
  void run_only_ends(Index count) { ends_ = count; }
  // Makes memory that the test has mapped reachable.
  void adopt(std::span<std::byte> memory) { memory_[memory.data()] = {memory.size(), current_}; }
  // There are any number of GPUs, all alike.
  void select(int gpu) { current_ = gpu; }

  std::vector<std::string> list() const override;
  int current() const override { return current_; }
  detail::gpu::Chip chip() const override { return architecture_.chip; }
  std::optional<int> owner(const void* data) const override;
  Index most_blocks() const override;
  std::byte* allocate(std::size_t bytes) const override;
  void release(std::byte* data) const noexcept override;
  void copy(void* to, const void* from, std::size_t bytes) const override;
  void wait(Stream stream) const override;
  void wait_for_device() const override { ++log_.waits; }
  std::byte* allocate_in(Stream stream, std::size_t bytes) const override;
  void release_in(Stream stream, std::byte* data) const noexcept override;
  void clear(Stream stream, void* data, std::size_t bytes) const override;
  void launch(Stream stream, const detail::gpu::Launch& launch) const override;

 private:
  struct Allocation {
    std::size_t bytes;
    int gpu;
  };

  Architecture architecture_;
  int current_ = 0;
  Index ends_ = 0;
  mutable std::map<const std::byte*, Allocation> memory_;
  mutable Log log_;
};

}  // namespace faltung::test
