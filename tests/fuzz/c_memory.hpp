// The tensors of a fuzzed call, and the checks of what the call did to them.
#pragma once

#include <cstring>
#include <deque>
#include <utility>
#include <vector>

#include "core/placement.hpp"
#include "core/require.hpp"
#include "fuzz/c_structs.hpp"
#include "fuzz/targets.hpp"
#include "support/guarded_memory.hpp"

namespace faltung::fuzz {

// Thrown where a call would be valid, but too large to make.
struct TooLarge {};

inline constexpr Index kMostElements = 1 << 16;

inline Dims to_dims(const faltung_dims& dims) {
  return Dims(std::span(dims.values, static_cast<std::size_t>(dims.count)));
}

inline Index count_of(const faltung_dims& shape) {
  detail::Magnitude count = 1;
  for (const Index size : to_dims(shape)) count = count * std::max<Index>(size, 1);
  return count.value();
}

// Whether the call succeeded. Nothing here should run out of memory or fail in another way.
inline bool succeeded(faltung_status status) {
  if (status == FALTUNG_OK) return true;
  expect(status == FALTUNG_INVALID_ARGUMENT || status == FALTUNG_UNSUPPORTED,
         "a bad call is refused as invalid or unsupported", faltung_last_error());
  expect_reason(faltung_last_error());
  return false;
}

// Each block has exactly the size that its view describes, and touches an unmapped page.
class Memory {
 public:
  enum class Use { read, written };

  explicit Memory(Choices& choose) : choose_(choose) {}

  // Rarely the view differs from what was asked for. One that makes no sense gets no memory.
  faltung_view tensor(Use use, int type, const faltung_dims& shape, const faltung_dims& strides) {
    faltung_view view{nullptr, type, shape, strides};
    if (choose_.rarely()) view.type = choose_.enumerator(7);
    if (choose_.rarely()) view.shape.values[choose_.below(FALTUNG_MAX_DIMS)] = choose_.size(0, 9);
    if (choose_.rarely()) view.strides = any_dims(choose_, choose_.below(7), -2, 9);
    if (choose_.rarely()) view.shape.count = choose_.enumerator(8);
    const detail::Range bytes = reach(view);
    const auto end = choose_.one_in(2) ? test::Placement::at_start : test::Placement::at_end;
    view.data = block(use, bytes.size(), end) - bytes.begin;
    if (choose_.rarely()) view.data = nullptr;
    return view;
  }

  // For a tensor whose shape the library knows: at times a view of its bare memory.
  faltung_view perhaps_flat(faltung_view view) {
    const detail::Range bytes = reach(view);
    if (!choose_.one_in(4) || bytes.empty() || bytes.begin < 0) return view;
    const Index elements = bytes.size() / size_of(DType{view.type});
    return {view.data, view.type, {1, {elements - (choose_.rarely() ? 1 : 0)}}};
  }

  // For a workspace or packed weights. Rarely it is too short or misaligned.
  std::span<std::byte> lend(std::size_t bytes) {
    if (bytes > std::size_t{4} << 20) throw TooLarge{};
    if (bytes > 0 && choose_.rarely()) bytes -= 1 + choose_.below(FALTUNG_ALIGNMENT);
    return {block(Use::written, static_cast<Index>(bytes), test::Placement::at_end), bytes};
  }

  // Makes the call, and checks that a refusal has written nothing.
  template <class Call>
  bool attempt(const Call& call) {
    const bool done = succeeded(call());
    for (const std::span<std::byte> output : std::exchange(unwritten_, {})) {
      expect(done || std::ranges::count(output, kFill) == std::ssize(output),
             "a refused call leaves its outputs untouched", faltung_last_error());
    }
    return done;
  }

 private:
  // An ordinary number in every type.
  static constexpr std::byte kFill{0x3c};

  static detail::Range reach(const faltung_view& view) {
    for (const int count : {view.shape.count, view.strides.count}) {
      if (count < 0 || count > FALTUNG_MAX_DIMS) return {};
    }
    try {
      const detail::Range bytes =
          detail::place("it", DType{view.type}, to_dims(view.shape), to_dims(view.strides)).bytes;
      if (std::max(count_of(view.shape), bytes.size() / 16) > kMostElements) throw TooLarge{};
      return bytes;
    } catch (const InvalidArgument&) {
      return {};
    }
  }

  std::byte* block(Use use, Index bytes, test::Placement end) {
    const test::GuardedMemory& pages = blocks_.emplace_back(bytes);
    const std::span<std::byte> memory = pages.place(bytes, end);
    std::memset(memory.data(), static_cast<int>(kFill), memory.size());
    if (use == Use::read) pages.make_read_only();
    if (use == Use::written) unwritten_.push_back(memory);
    return memory.data();
  }

  Choices& choose_;
  std::deque<test::GuardedMemory> blocks_;
  std::vector<std::span<std::byte>> unwritten_;
};

}  // namespace faltung::fuzz
