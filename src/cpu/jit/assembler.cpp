#include "cpu/jit/assembler.hpp"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <ranges>
#include <span>

namespace faltung::detail {
namespace {

// Kernels loop over everything that grows with the problem; the largest takes a third of this.
constexpr std::size_t kCodeCapacity = std::size_t{64} << 10;

constexpr std::array kCalleeSaved = {Xbyak::Operand::RBX, Xbyak::Operand::RBP, Xbyak::Operand::R12,
                                     Xbyak::Operand::R13, Xbyak::Operand::R14, Xbyak::Operand::R15};

}  // namespace

Assembler::Assembler(Isa isa)
    : Assembler(isa, std::make_unique_for_overwrite<std::byte[]>(kCodeCapacity)) {}

Assembler::Assembler(Isa isa, std::unique_ptr<std::byte[]> buffer)
    : CodeGenerator(kCodeCapacity, buffer.get()),
      buffer_(std::move(buffer)),
      wide_(isa == Isa::avx512) {
  setDefaultJmpNEAR(true);
  for (int i = 0; i < std::ssize(vectors_); ++i) {
    vectors_[i] = Vector(i, wide_ ? Xbyak::Operand::ZMM : Xbyak::Operand::YMM, vector_bytes() * 8);
  }
}

std::shared_ptr<const CodePages> Assembler::seal() {
  while (getSize() % sizeof(constants_[0]) != 0) db(0);
  L(pool_);
  for (const auto& values : constants_) {
    for (const float value : values) dd(std::bit_cast<std::uint32_t>(value));
  }
  return std::make_shared<const CodePages>(std::span(buffer_.get(), getSize()));
}

void Assembler::enter(std::initializer_list<int> parts) {
  for (const auto code : kCalleeSaved) push(Reg64(code));
  parts_ = parts;
  for (const int count : parts) {
    if (!wide_ || count == lanes()) continue;
    mov(eax, (1 << count) - 1);
    kmovw(opmask(count), eax);
  }
}

void Assembler::leave() {
  vzeroupper();
  for (auto code = kCalleeSaved.rbegin(); code != kCalleeSaved.rend(); ++code) pop(Reg64(*code));
  ret();
}

Xbyak::Opmask Assembler::opmask(int count) const {
  return Xbyak::Opmask(1 + static_cast<int>(std::ranges::find(parts_, count) - parts_.begin()));
}

void Assembler::zero(const Vector& v) {
  const Xbyak::Xmm low(v.getIdx());
  vxorps(low, low, low);
}

void Assembler::permute(const Vector& v, const Vector& indices) {
  const auto full = [](const Vector& r) { return Xbyak::Ymm(r.getIdx(), r.getKind(), r.getBit()); };
  vpermps(full(v), full(indices), v);
}

void Assembler::load(const Vector& v, const Place& from, int count) {
  if (count == lanes()) {
    vmovups(v, ptr[from]);
  } else if (count == 4) {
    vmovups(Xbyak::Xmm(v.getIdx()), ptr[from]);
  } else if (wide_) {
    vmovups(v | opmask(count) | T_z, ptr[from]);
  } else {
    std::array<float, 16> signs{};
    std::fill_n(signs.begin(), count, -1.0F);
    vmovups(v, pooled(signs));
    vmaskmovps(v, v, ptr[from]);
  }
}

void Assembler::store(const Place& to, const Vector& v, int count) {
  if (count == lanes()) return vmovups(ptr[to], v);
  if (wide_) return vmovups(ptr[to] | opmask(count), v);

  // AVX2's masked store is microcoded on AMD, so write pieces of 4, 2 and 1.
  const Xbyak::Xmm low(v.getIdx());
  const int done = count & 4;
  if (done != 0) vmovups(ptr[to], low);
  if (count > 4) vextractf128(low, Xbyak::Ymm(v.getIdx()), 1);
  if ((count & 2) != 0) vmovlps(ptr[to + done * kFloat], low);
  if ((count & 1) != 0) vextractps(ptr[to + (count - 1) * kFloat], low, count & 2);
}

void Assembler::load_curve(Finish::Curve curve, std::size_t values) {
  if (curve == Finish::Curve::none) return;
  vbroadcastss(spare(1), ptr[rdi + values + offsetof(CurveValues, low)]);
  if (curve == Finish::Curve::clamp) {
    vbroadcastss(spare(2), ptr[rdi + values + offsetof(CurveValues, high)]);
  }
}

void Assembler::add_part(const Vector& sum, const Place& from, int count) {
  if (count == lanes()) return vaddps(sum, sum, ptr[from]);
  load(spare(0), from, count);
  vaddps(sum, sum, spare(0));
}

void Assembler::apply_curve(Finish::Curve curve, const Vector& sum) {
  if (curve == Finish::Curve::none) return;
  if (curve != Finish::Curve::leaky) {
    // With the sum as second operand, a NaN passes through.
    vmaxps(sum, spare(1), sum);
    if (curve == Finish::Curve::clamp) vminps(sum, spare(2), sum);
  } else if (wide_) {
    vpmovd2m(k7, sum);
    vmulps(sum | k7, sum, spare(1));
  } else {
    vmulps(spare(0), sum, spare(1));
    vblendvps(sum, sum, spare(0), sum);
  }
}

Xbyak::Address Assembler::constant(float value) {
  std::array<float, 16> values{};
  values.fill(value);
  return pooled(values);
}

Xbyak::Address Assembler::pooled(const std::array<float, 16>& values) {
  const auto index = std::ranges::find(constants_, values) - constants_.begin();
  if (index == std::ssize(constants_)) constants_.push_back(values);
  return ptr[rip + pool_ + static_cast<int>(index * sizeof(values))];
}

}  // namespace faltung::detail
