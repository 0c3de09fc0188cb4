#include "gpu/emulator/emulator.hpp"

#include <cstring>
#include <new>
#include <utility>

#include "core/message.hpp"
#include "faltung/error.hpp"

namespace faltung::test {
namespace {

constexpr std::align_val_t kAllocationAlignment{256};

}  // namespace

Emulator::Emulator(const Architecture& architecture) : architecture_(architecture) {
  detail::gpu::substitute_driver(architecture.device, this);
}

Emulator::~Emulator() {
  detail::gpu::substitute_driver(architecture_.device, nullptr);
}

Emulator::Log Emulator::take_log() {
  return std::exchange(log_, {});
}

std::vector<std::string> Emulator::list() const {
  return {detail::concat("emulated ", architecture_.name)};
}

std::optional<int> Emulator::owner(const void* data) const {
  const auto* const byte = static_cast<const std::byte*>(data);
  auto block = memory_.upper_bound(byte);
  if (block == memory_.begin()) return std::nullopt;
  const auto& [first, allocation] = *--block;
  return byte < first + allocation.bytes ? std::optional(allocation.gpu) : std::nullopt;
}

// Low, so that many kernels need several launches.
Index Emulator::most_blocks() const {
  return ends_ > 0 ? Driver::most_blocks() : 13;
}

std::byte* Emulator::allocate(std::size_t bytes) const {
  ++log_.allocations;
  auto* const data = static_cast<std::byte*>(::operator new(bytes, kAllocationAlignment));
  std::memset(data, 0xff, bytes);
  memory_[data] = {bytes, current_};
  return data;
}

void Emulator::release(std::byte* data) const noexcept {
  memory_.erase(data);
  ::operator delete(data, kAllocationAlignment);
}

void Emulator::copy(void* to, const void* from, std::size_t bytes) const {
  ++log_.waits;
  std::memcpy(to, from, bytes);
}

void Emulator::wait(Stream stream) const {
  ++log_.waits;
  log_.streams.insert(stream);
}

std::byte* Emulator::allocate_in(Stream stream, std::size_t bytes) const {
  log_.streams.insert(stream);
  return allocate(bytes);
}

void Emulator::release_in(Stream stream, std::byte* data) const noexcept {
  log_.streams.insert(stream);
  release(data);
}

void Emulator::clear(Stream stream, void* data, std::size_t bytes) const {
  log_.streams.insert(stream);
  std::memset(data, 0, bytes);
}

void Emulator::launch(Stream stream, const detail::gpu::Launch& launch) const {
  ++log_.launches;
  log_.streams.insert(stream);
  const auto& entry =
      *static_cast<const detail::gpu::Entry*>(detail::gpu::find_kernel(launch.kernel));
  if (launch.blocks < 1 || launch.blocks > most_blocks() || launch.threads > entry.most_threads ||
      launch.threads % architecture_.wave != 0 ||
      launch.shared_bytes > architecture_.chip.shared_bytes) {
    throw Error(detail::concat("emulated launch failed: ", launch.blocks, " blocks of ",
                               launch.threads, " threads and ", launch.shared_bytes,
                               " shared bytes"));
  }
  for (Index i = 0; i < launch.blocks; ++i) {
    if (ends_ > 0 && i == ends_) i = std::max(i, launch.blocks - ends_);
    // Blocks have no order, so every other launch runs backwards.
    const Index block = log_.launches % 2 == 0 ? i : launch.blocks - 1 - i;
    run_block(architecture_, entry, launch, launch.first_block + block);
  }
}

}  // namespace faltung::test
