// Running one block of a kernel on the CPU, with a fiber for each thread.
//
// Between two barriers the waves run one after the other, each as far as it can, and the lanes of a
// wave likewise between two of its joint instructions. The order changes all the time, so a kernel
// that lacks a barrier reads what is not yet written, or already overwritten.
#pragma once

#include <span>
#include <string_view>

#include "gpu/runtime/driver.hpp"
#include "gpu/vendor/device.hpp"

namespace faltung::test {

struct Architecture {
  std::string_view name;
  Device device;
  int wave;
  bool copies_wait;  // asynchronous copies land only when their thread waits for them
  detail::gpu::Chip chip;
};

// Shared memory starts out as NaN. Throws Error if the threads break a rule of the hardware.
void run_block(const Architecture& architecture, const detail::gpu::Entry& entry,
               const detail::gpu::Launch& launch, Index block);

// For the instructions of a whole wave. Once every lane has called, `instruction` gets all their
// operands.
using WaveInstruction = void (*)(std::span<void* const> operands);
void join_wave(WaveInstruction instruction, void* operands);

// Makes run_block throw unless the chip has this unit, or the rule is kept.
void require_unit(detail::gpu::MatrixUnit unit);
void require_rule(bool kept, const char* otherwise);
void require_shared_chunk(const std::byte* chunk);

}  // namespace faltung::test
