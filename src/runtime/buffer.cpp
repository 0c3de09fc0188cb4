#include "runtime/buffer.hpp"

#include <new>

#include "faltung/plan.hpp"
#include "runtime/system.hpp"

namespace faltung::detail {
namespace {

// A huge page is taken only if at least this much of it is used; a shorter tail gets small pages.
constexpr std::size_t kWorthHugePage = os::kHugePage / 2;

}  // namespace

Buffer::Buffer(std::size_t bytes) : size_(bytes) {
  if (bytes >= kWorthHugePage) {
    const std::size_t tail = bytes % os::kHugePage;
    if (tail >= kWorthHugePage) size_ += os::kHugePage - tail;
    data_ = os::map_huge_pages(size_);
    if (data_ == nullptr) throw std::bad_alloc();
  } else if (bytes > 0) {
    data_ = static_cast<std::byte*>(::operator new(bytes, std::align_val_t{kAlignment}));
  }
}

Buffer::~Buffer() {
  if (size_ >= kWorthHugePage) {
    os::unmap_pages(data_, size_);
  } else if (size_ > 0) {
    ::operator delete(data_, std::align_val_t{kAlignment});
  }
}

}  // namespace faltung::detail
