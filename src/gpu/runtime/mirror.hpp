#pragma once

#include <bit>
#include <memory>
#include <span>
#include <vector>

#include "core/placement.hpp"
#include "faltung/plan.hpp"
#include "gpu/runtime/driver.hpp"

namespace faltung::detail::gpu {

// Copies of host tensors on a device, for the program and the tests. A copy keeps its strides, what
// lies in its gaps, and its alignment. On the CPU each tensor is its own copy.
class Mirror {
 public:
  explicit Mirror(Device device)
      : device_(device), driver_(device == Device::cpu ? nullptr : &driver_for(device)) {}

  ConstView input(const ConstView& view) { return copy_of(view, false); }
  View output(const View& view) { return copy_of(view, true); }

  std::span<std::byte> lend(std::span<std::byte> memory) {
    if (memory.empty()) return memory;
    const View bytes = copy_of({memory.data(), DType::u8, {std::ssize(memory)}}, false);
    return {static_cast<std::byte*>(bytes.data), memory.size()};
  }

  WeightExtras extras(const WeightExtras& extras) {
    return {input(extras.bias), input(extras.scale), input(extras.zero_point), extras.order,
            device_};
  }

  void wait() const {
    if (driver_ != nullptr) driver_->wait_for_device();
  }

  // Waits, and brings the outputs back.
  void fetch() const {
    wait();
    for (const Copy& copy : copies_) {
      if (copy.written) driver_->copy(copy.host, copy.device.get(), copy.bytes);
    }
  }

 private:
  struct Copy {
    std::byte* host;
    std::size_t bytes;
    bool written;
    std::shared_ptr<std::byte> device;
  };

  View copy_of(const ConstView& view, bool written) {
    View result(const_cast<void*>(view.data), view.type, view.shape, view.strides);
    if (driver_ == nullptr || !view) return result;
    const Range span = place("a tensor", view.type, view.shape, view.strides).bytes;
    if (span.empty()) return result;
    std::byte* const host = static_cast<std::byte*>(result.data) + span.begin;
    const auto bytes = static_cast<std::size_t>(span.size());

    // The residual may be the output.
    auto copy = std::ranges::find_if(
        copies_, [&](const Copy& other) { return other.host == host && other.bytes == bytes; });
    if (copy == copies_.end()) {
      const std::size_t lead = reinterpret_cast<std::uintptr_t>(host) % kAlignment;
      const std::shared_ptr<std::byte> block(
          driver_->allocate(lead + bytes),
          [driver = driver_](std::byte* data) { driver->release(data); });
      copy = copies_.insert(copy, {host, bytes, false, {block, block.get() + lead}});
      driver_->copy(copy->device.get(), host, bytes);
    }
    copy->written |= written;
    result.data = copy->device.get() - span.begin;
    return result;
  }

  Device device_;
  const Driver* driver_;
  std::vector<Copy> copies_;
};

}  // namespace faltung::detail::gpu
