#pragma once

#include <cstddef>
#include <utility>

namespace faltung::detail {

// Uninitialised memory, aligned to kAlignment. A large buffer lies in huge pages, which spare the
// TLB and fill a physically indexed cache evenly.
class Buffer {
 public:
  Buffer() = default;
  explicit Buffer(std::size_t bytes);
  ~Buffer();

  Buffer(Buffer&& other) noexcept
      : data_(std::exchange(other.data_, nullptr)), size_(std::exchange(other.size_, 0)) {}
  Buffer& operator=(Buffer&& other) noexcept {
    std::swap(data_, other.data_);
    std::swap(size_, other.size_);
    return *this;
  }

  std::byte* data() const { return data_; }
  std::size_t size() const { return size_; }  // at least what was asked for

 private:
  std::byte* data_ = nullptr;
  std::size_t size_ = 0;
};

}  // namespace faltung::detail
