#include "gpu/emulator/block.hpp"

#include <cstring>
#include <deque>
#include <memory>

#include "core/message.hpp"
#include "faltung/error.hpp"
#include "gpu/emulator/fiber.hpp"
#include "support/random.hpp"

namespace faltung::test {
namespace {

constexpr int kChunk = 16;
constexpr int kNan = 0xff;

struct AsyncCopy {
  std::byte* to;
  const std::byte* from;
  int bytes;
  int group = 0;

  void land() const {
    std::memset(to, 0, kChunk);
    std::memcpy(to, from, static_cast<std::size_t>(bytes));
  }
};

enum class State { ready, in_wave, at_barrier, ended };

void thread_body();

struct Thread {
  Fiber fiber{thread_body};
  int index = 0;
  State state = State::ready;
  WaveInstruction instruction = nullptr;
  void* operands = nullptr;
  std::vector<AsyncCopy> copies;
  int committed = 0;  // groups of copies

  void stop(State why) {
    state = why;
    fiber.yield();
  }
};

struct Block {
  const Architecture& architecture;
  const detail::gpu::Entry& entry;
  const detail::gpu::Launch& launch;
  Index number;
  std::vector<detail::gpu::Words4> shared;
  Thread* thread = nullptr;
  const char* fault = nullptr;

  std::byte* shared_bytes() { return reinterpret_cast<std::byte*>(shared.data()); }
};

Block* running = nullptr;

void thread_body() {
  while (true) {
    running->entry.run(running->launch.spec, running->number, running->shared_bytes());
    require_rule(running->thread->copies.empty(), "a thread ended with copies in flight");
    running->thread->stop(State::ended);
  }
}

// Any of the orders that an odd step gives to a power of two, or both directions of other counts.
struct Order {
  int count;
  int first;
  int step;

  explicit Order(int items) : count(items) {
    static Random random(1);
    first = static_cast<int>(random.between(0, count - 1));
    const bool power_of_two = (count & (count - 1)) == 0;
    step =
        power_of_two ? static_cast<int>(random.between(0, count)) | 1 : random.pick({1, count - 1});
  }
  int operator[](int i) const { return (first + i * step) % count; }
};

// Until its lanes have ended or wait at a barrier.
void run_wave(std::deque<Thread>& threads, int first) {
  const int lanes = running->architecture.wave;
  std::array<void*, 64> operands{};
  while (running->fault == nullptr) {
    const Order order(lanes);
    int joined = 0;
    for (int i = 0; i < lanes; ++i) {
      Thread& thread = *(running->thread = &threads[first + order[i]]);
      thread.fiber.resume();
      operands[order[i]] = thread.operands;
      joined += thread.state == State::in_wave ? 1 : 0;
    }
    if (joined == 0) return;
    const WaveInstruction instruction = threads[first].instruction;
    for (int i = 1; i < lanes; ++i) joined -= threads[first + i].instruction != instruction ? 1 : 0;
    require_rule(joined == lanes, "only some lanes reached an instruction of the whole wave");
    if (running->fault == nullptr) instruction(std::span(operands).first(lanes));
  }
}

}  // namespace

void run_block(const Architecture& architecture, const detail::gpu::Entry& entry,
               const detail::gpu::Launch& launch, Index block_number) {
  static std::deque<Thread> threads;
  while (std::ssize(threads) < launch.threads) threads.emplace_back();
  for (int i = 0; i < launch.threads; ++i) threads[i].index = i;

  Block block{architecture, entry, launch, block_number};
  block.shared.assign(launch.shared_bytes / kChunk, {{~0U, ~0U, ~0U, ~0U}});
  running = &block;
  for (int waiting = launch.threads; waiting > 0 && block.fault == nullptr;) {
    const Order order(launch.threads / architecture.wave);
    for (int i = 0; i < order.count; ++i) run_wave(threads, order[i] * architecture.wave);
    waiting = 0;
    for (int i = 0; i < launch.threads; ++i)
      waiting += threads[i].state == State::at_barrier ? 1 : 0;
    require_rule(waiting == 0 || waiting == launch.threads, "only some threads reached a barrier");
  }
  running = nullptr;
  if (block.fault == nullptr) return;
  threads.clear();  // they are stuck inside the kernel
  throw Error(detail::concat("emulated launch failed: ", block.fault));
}

void join_wave(WaveInstruction instruction, void* operands) {
  Thread& thread = *running->thread;
  thread.instruction = instruction;
  thread.operands = operands;
  thread.stop(State::in_wave);
}

void require_rule(bool kept, const char* otherwise) {
  if (!kept && running->fault == nullptr) running->fault = otherwise;
}

void require_unit(detail::gpu::MatrixUnit unit) {
  require_rule(running->architecture.chip.matrix_unit == unit, "the chip lacks this instruction");
}

void require_shared_chunk(const std::byte* chunk) {
  const std::ptrdiff_t offset = chunk - running->shared_bytes();
  require_rule(offset >= 0 && offset < running->launch.shared_bytes && offset % kChunk == 0,
               "an address is not that of 16 aligned bytes of shared memory");
}

}  // namespace faltung::test

namespace faltung::detail::gpu {

using test::running;

int emulated::thread_index() {
  return running->thread->index;
}

int emulated::thread_count() {
  return running->launch.threads;
}

int emulated::wave_size() {
  return running->architecture.wave;
}

void emulated::barrier() {
  running->thread->stop(test::State::at_barrier);
}

Copy emulated::copy_async(std::byte* to, const std::byte* from, int bytes) {
  test::require_shared_chunk(to);
  test::require_rule(reinterpret_cast<std::uintptr_t>(from) % test::kChunk == 0 && bytes >= 0 &&
                         bytes <= test::kChunk,
                     "a copy's source is not up to 16 aligned bytes");
  if (running->fault != nullptr) return {};
  // It might land at any time, so the old bytes are as good as gone.
  std::memset(to, test::kNan, test::kChunk);
  return {to, from, bytes};
}

void emulated::finish_copy(const Copy& copy) {
  if (copy.to == nullptr) return;
  const test::AsyncCopy finished{copy.to, copy.from, copy.bytes, running->thread->committed};
  if (!running->architecture.copies_wait) return finished.land();
  running->thread->copies.push_back(finished);
}

void emulated::commit_copies() {
  ++running->thread->committed;
}

void emulated::land_copies(int pending) {
  test::Thread& thread = *running->thread;
  const auto later = std::ranges::find_if(
      thread.copies, [&](const auto& copy) { return copy.group >= thread.committed - pending; });
  std::for_each(thread.copies.begin(), later, [](const auto& copy) { copy.land(); });
  thread.copies.erase(thread.copies.begin(), later);
}

}  // namespace faltung::detail::gpu
