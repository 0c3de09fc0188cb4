#pragma once

#include <memory>

#include "core/target.hpp"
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

// All that solvers know of the processor, and their source of kernels.
class Backend {
 public:
  explicit Backend(const Target& target);

  const Target& target() const { return target_; }
  const Simd& simd() const { return *simd_; }
  bool generates_code() const { return target_.isa != Isa::portable; }
  int lanes() const { return simd_->lanes; }
  int registers() const { return target_.isa == Isa::avx512 ? 32 : 16; }

  // Generated code is shared among plans through a cache of bounded size.
  template <class Spec>
  Kernel<Spec> kernel(const Spec& spec) const;

  // The twin, which takes no time to make.
  template <class Spec>
  Kernel<Spec> portable(const Spec& spec) const {
    return {spec, twin(spec)};
  }

 private:
  auto twin(const DotSpec& /*spec*/) const { return simd_->dot; }
  auto twin(const TileSpec& /*spec*/) const { return simd_->tile; }
  auto twin(const SlideSpec& /*spec*/) const { return simd_->slide; }
  auto twin(const TransformSpec& /*spec*/) const { return simd_->transform; }

  Target target_;
  const Simd* simd_;
};

void clear_kernel_cache();

}  // namespace faltung::detail
