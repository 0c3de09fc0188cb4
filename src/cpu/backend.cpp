#include "cpu/backend.hpp"

#include <unistd.h>  // TEMP
#include <bit>
#include <map>
#include <mutex>
#include <variant>

#include "core/element.hpp"
#include "core/message.hpp"
#include "cpu/peak.hpp"

#ifdef FALTUNG_JIT
#include "cpu/jit/generate.hpp"
#endif

namespace faltung::detail {
namespace {

using AnySpec = std::variant<DotSpec, TileSpec, SlideSpec, TransformSpec>;

// A network needs some dozens of kernels of a few pages each. A full cache is simply emptied: plans
// keep their own code alive.
constexpr std::size_t kCachedKernels = 512;

// It is only ever tried, never waited for. A thread that finds it busy generates its own code, and
// so does the child of a fork that happened while it was held.
struct Cache {
  std::mutex mutex;
  std::map<std::pair<Dialect, AnySpec>, std::shared_ptr<const CodePages>> code;
};

Cache& cache() {
  static Cache& instance = *new Cache;  // outlives threads that still plan at exit
  return instance;
}

#ifdef FALTUNG_JIT
template <class Spec>
std::shared_ptr<const CodePages> code_for(const Spec& spec, const Dialect& dialect) {
  const std::unique_lock lock(cache().mutex, std::try_to_lock);
  if (!lock) return generate(spec, dialect);
  auto& code = cache().code;
  const std::pair<Dialect, AnySpec> key{dialect, spec};
  if (const auto found = code.find(key); found != code.end()) return found->second;
  if (code.size() == kCachedKernels) code.clear();
  return code.emplace(key, generate(spec, dialect)).first->second;
}
#endif

Arithmetic plain_arithmetic(const Conv& conv) {
  if (is_integer(conv.x.type)) return Arithmetic::s32;
  const bool wide =
      conv.x.type == DType::f64 || conv.w_type == DType::f64 || conv.y.type == DType::f64;
  return wide ? Arithmetic::f64 : Arithmetic::f32;
}

}  // namespace

Backend::Backend(const Conv& conv, const Context& context)
    : target_(context.target),
      dialect_{target_.isa, plain_arithmetic(conv), target_.vnni,
               target_.bf16 && context.math == Math::fast},
      simd_(&simd_for(target_.isa)) {}

Backend Backend::with(Arithmetic arithmetic) const {
  Backend other = *this;
  other.dialect_.arithmetic = arithmetic;
  return other;
}

bool Backend::converts(DType type) const {
  return type == sums() || (generates_code() && sums() != DType::f64);
}

std::string Backend::describe() const {
  return concat(lanes(), " lanes of arithmetic ", static_cast<int>(arithmetic()));
}

template <class Spec>
Kernel<Spec> Backend::kernel(const Spec& spec) const {
#ifdef FALTUNG_JIT
  if (generates_code()) {
    auto code = code_for(spec, dialect_);
    if (getenv("T_MAP")) {
      FILE* f = fopen(("/tmp/perf-" + std::to_string(getpid()) + ".map").c_str(), "a");
      fprintf(f, "%lx %lx %s_%lx\n", (long)code->data(), code->size(), typeid(Spec).name() + 18,
              (long)code->data() >> 12 & 255);
      fclose(f);
    }  // TEMP
    const auto entry = std::bit_cast<typename Kernel<Spec>::Entry>(code->data());
    return {spec, entry, std::move(code)};
  }
#endif
  return portable(spec);
}

template Kernel<DotSpec> Backend::kernel(const DotSpec&) const;
template Kernel<TileSpec> Backend::kernel(const TileSpec&) const;
template Kernel<SlideSpec> Backend::kernel(const SlideSpec&) const;
template Kernel<TransformSpec> Backend::kernel(const TransformSpec&) const;

void clear_kernel_cache() {
  const std::unique_lock lock(cache().mutex, std::try_to_lock);
  if (lock) cache().code.clear();
}

double spin_multiply_adds(const Target& target) {
  return simd_for(target.isa).spin_multiply_adds();
}

}  // namespace faltung::detail
