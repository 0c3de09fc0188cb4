#pragma once

#include <memory>
#include <string>

#include "core/solver.hpp"
#include "cpu/kernels/arithmetic.hpp"
#include "cpu/simd/simd.hpp"
#include "runtime/code_pages.hpp"

namespace faltung::detail {

// A kernel ready to be called: generated code, or its portable twin.
template <class Spec>
class Kernel {
 public:
  using Entry = void (*)(typename Spec::Call&, const Spec&);

  Kernel(const Spec& spec, Entry entry, std::shared_ptr<const CodePages> code = {})
      : spec_(spec), entry_(entry), code_(std::move(code)) {}

  void operator()(typename Spec::Call& call) const { entry_(call, spec_); }
  const Spec& spec() const { return spec_; }

 private:
  Spec spec_;
  Entry entry_;
  std::shared_ptr<const CodePages> code_;
};

// All that solvers know of the processor, and their source of kernels in one arithmetic.
class Backend {
 public:
  // With one factor in each word, and sums as wide as the problem needs.
  Backend(const Conv& conv, const Context& context);

  Backend with(Arithmetic arithmetic) const;

  const Target& target() const { return target_; }
  const Dialect& dialect() const { return dialect_; }
  Arithmetic arithmetic() const { return dialect_.arithmetic; }
  DType sums() const { return sum_type(arithmetic()); }
  Index sum_bytes() const { return size_of(sums()); }
  const Simd& simd() const { return *simd_; }
  const SumKernels& on_sums() const { return simd_->on(sums()); }
  bool generates_code() const { return target_.isa != Isa::portable; }
  int lanes() const { return on_sums().lanes; }
  int registers() const { return dialect_.registers(); }

  // Whether kernels can load and store a tensor of this type where it lies.
  bool converts(DType type) const;

  // Tells the packings of different backends apart.
  std::string describe() const;

  // Generated code is shared among plans through a cache of bounded size.
  template <class Spec>
  Kernel<Spec> kernel(const Spec& spec) const;

  // The twin, which takes no time to make.
  template <class Spec>
  Kernel<Spec> portable(const Spec& spec) const {
    return {spec, twin(spec)};
  }

 private:
  auto twin(const DotSpec& /*spec*/) const { return on_sums().dot; }
  auto twin(const TileSpec& /*spec*/) const { return on_sums().tile; }
  auto twin(const SlideSpec& /*spec*/) const { return on_sums().slide; }
  auto twin(const TransformSpec& /*spec*/) const { return simd_->transform; }

  Target target_;
  Dialect dialect_;
  const Simd* simd_;
};

void clear_kernel_cache();

}  // namespace faltung::detail
