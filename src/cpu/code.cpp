#include "cpu/code.hpp"

#include <map>
#include <mutex>
#include <utility>

#ifdef FALTUNG_JIT
#include "cpu/jit/generate.hpp"
#endif

namespace faltung::detail {
namespace {

// A network needs some dozens of kernels of a few pages each. A full cache is simply emptied: plans
// keep their own code alive.
constexpr std::size_t kCachedKernels = 512;

// Clang's UBSan reads the bytes before a function that is called through a pointer, so the first
// kernel must not begin its page. A cache line keeps the alignment.
constexpr std::size_t kLeadingBytes = 64;

// It is only ever tried, never waited for. A thread that finds it busy generates its own code, and
// so does the child of a fork that happened while it was held.
struct Cache {
  std::mutex mutex;
  std::map<KernelKey, std::shared_ptr<const Code>> code;
};

Cache& cache() {
  static Cache& instance = *new Cache;  // outlives threads that still plan at exit
  return instance;
}

thread_local CodeBatch* current_batch = nullptr;

}  // namespace

CodeBatch::CodeBatch() : outer_(std::exchange(current_batch, this)) {}

CodeBatch::~CodeBatch() {
  current_batch = outer_;
}

std::shared_ptr<const Code> CodeBatch::code_for(const KernelKey& key) {
  if (const std::unique_lock lock(cache().mutex, std::try_to_lock); lock) {
    if (const auto found = cache().code.find(key); found != cache().code.end())
      return found->second;
  }
  CodeBatch& batch = *current_batch;
  const auto found = std::ranges::find(batch.pending_, key, &Pending::key);
  if (found != batch.pending_.end()) return found->code;
  if (batch.bytes_.empty()) batch.bytes_.resize(kLeadingBytes);
  batch.pending_.push_back({key, batch.bytes_.size(), std::make_shared<Code>()});
#ifdef FALTUNG_JIT
  std::visit([&](const auto& spec) { generate(spec, key.dialect, batch.bytes_); }, key.spec);
#endif
  return batch.pending_.back().code;
}

void CodeBatch::seal() {
  if (pending_.empty()) return;
  const auto pages = std::make_shared<const CodePages>(bytes_);
  const std::unique_lock lock(cache().mutex, std::try_to_lock);
  for (const auto& [key, offset, code] : pending_) {
    *code = {pages->data() + offset, pages};
    if (!lock) continue;
    if (cache().code.size() == kCachedKernels) cache().code.clear();
    cache().code.emplace(key, code);
  }
  pending_.clear();
  bytes_.clear();
}

void clear_kernel_cache() {
  const std::unique_lock lock(cache().mutex, std::try_to_lock);
  if (lock) cache().code.clear();
}

}  // namespace faltung::detail
