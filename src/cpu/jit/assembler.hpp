#pragma once

#include <xbyak/xbyak.h>

#include <array>
#include <cstddef>
#include <initializer_list>
#include <memory>
#include <vector>

#include "cpu/kernels/finish.hpp"
#include "faltung/options.hpp"
#include "runtime/code_pages.hpp"

namespace faltung::detail {

// Xbyak, with all that differs between AVX2 and AVX-512 behind a few vector operations, so that each
// kernel has one emitter. A kernel is a System V function whose first argument points at its call.
class Assembler : protected Xbyak::CodeGenerator {
 public:
  // Appends the constants and moves the code into executable pages.
  std::shared_ptr<const CodePages> seal();

 protected:
  using Vector = Xbyak::Xmm;
  using Reg64 = Xbyak::Reg64;
  using Label = Xbyak::Label;
  using Place = Xbyak::RegExp;

  static constexpr int kFloat = sizeof(float);

  explicit Assembler(Isa isa);

  int lanes() const { return wide_ ? 16 : 8; }
  int vector_bytes() const { return lanes() * kFloat; }
  const Vector& vec(int index) const { return vectors_[index]; }
  // Registers counted from the last, for operands; sums count from the first.
  const Vector& spare(int index) const { return vec((wide_ ? 31 : 15) - index); }

  // A field of the call.
  Xbyak::Address arg(std::size_t offset) const { return qword[rdi + offset]; }

  // Saves the callee's registers. `parts` are the lane counts that load and store will be given.
  void enter(std::initializer_list<int> parts);
  void leave();

  void zero(const Vector& v);
  // Lane i of `v` becomes its lane `indices[i]`.
  void permute(const Vector& v, const Vector& indices);
  // These touch only the first `count` floats. A store may spoil `v`.
  void load(const Vector& v, const Place& from, int count);
  void store(const Place& to, const Vector& v, int count);

  // Finishing uses the first three spare registers. `values` is the offset of the call's CurveValues.
  void load_curve(Finish::Curve curve, std::size_t values);
  void add_part(const Vector& sum, const Place& from, int count);
  void apply_curve(Finish::Curve curve, const Vector& sum);

  // A vector of copies of `value`, in the code's own pages.
  Xbyak::Address constant(float value);

 private:
  Assembler(Isa isa, std::unique_ptr<std::byte[]> buffer);

  Xbyak::Address pooled(const std::array<float, 16>& values);
  Xbyak::Opmask opmask(int count) const;

  std::unique_ptr<std::byte[]> buffer_;
  bool wide_;
  std::array<Vector, 32> vectors_;
  std::vector<int> parts_;
  std::vector<std::array<float, 16>> constants_;
  Label pool_;
};

}  // namespace faltung::detail
