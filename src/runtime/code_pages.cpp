#include "runtime/code_pages.hpp"

#include <bit>
#include <cstring>
#include <new>

#include "runtime/system.hpp"

namespace faltung::detail {

CodePages::CodePages(std::span<const std::byte> code) : size_(code.size()) {
  if (code.empty()) return;
  data_ = os::map_pages(size_);
  if (data_ == nullptr) throw std::bad_alloc();
  std::memcpy(data_, code.data(), size_);
  __builtin___clear_cache(std::bit_cast<char*>(data_), std::bit_cast<char*>(data_ + size_));
  if (!os::make_executable(data_, size_)) {
    os::unmap_pages(data_, size_);
    throw CodeRefused();
  }
}

CodePages::~CodePages() {
  if (data_ != nullptr) os::unmap_pages(data_, size_);
}

}  // namespace faltung::detail
