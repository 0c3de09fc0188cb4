#include "runtime/system.hpp"

#include <gtest/gtest.h>
#include <unistd.h>

#include <array>
#include <bit>
#include <filesystem>
#include <fstream>

#include "core/message.hpp"
#include "runtime/buffer.hpp"
#include "runtime/code_pages.hpp"
#include "runtime/cores.hpp"
#include "runtime/machine.hpp"
#include "runtime/workspace.hpp"

namespace faltung::detail {
namespace {

// A folder that stands in for the root of the file system.
class FakeRoot : public ::testing::Test {
 protected:
  void TearDown() override { std::filesystem::remove_all(root_); }

  void put(const std::string& path, std::string_view text) const {
    std::filesystem::create_directories(std::filesystem::path(root_ + path).parent_path());
    std::ofstream(root_ + path) << text << '\n';
  }

  void put_cache(int index, const char* level, const char* type, const char* size,
                 const char* cpus) const {
    const std::string folder = concat("/sys/devices/system/cpu/cpu0/cache/index", index, "/");
    put(folder + "level", level);
    put(folder + "type", type);
    put(folder + "size", size);
    put(folder + "shared_cpu_list", cpus);
  }

  std::string root_ = concat(::testing::TempDir(), "faltung_root_", getpid());
};

TEST_F(FakeRoot, CachesArePerCore) {
  put_cache(0, "1", "Data", "48K", "0,8");
  put_cache(1, "1", "Instruction", "64K", "0,8");
  put_cache(2, "2", "Unified", "4096K", "0-3,8-11");
  put_cache(3, "3", "Unified", "96M", "0-15");
  Target target;
  os::read_caches(target, root_);
  EXPECT_EQ(target.l1_bytes, 48 << 10);
  EXPECT_EQ(target.l2_bytes, 1 << 20);
  EXPECT_EQ(target.l3_bytes, 96 << 20);
}

TEST_F(FakeRoot, MissingFilesLeaveTheDefaults) {
  put_cache(0, "1", "Data", "", "");
  Target target;
  os::read_caches(target, root_);
  EXPECT_EQ(target.l1_bytes, Target{}.l1_bytes);
  EXPECT_EQ(os::cpu_quota(root_), std::nullopt);
}

TEST_F(FakeRoot, TakesTheTightestQuotaOfCgroupV2) {
  put("/proc/self/cgroup", "0::/a/b/c");
  put("/sys/fs/cgroup/a/b/c/cpu.max", "max 100000");
  EXPECT_EQ(os::cpu_quota(root_), std::nullopt);
  put("/sys/fs/cgroup/a/cpu.max", "250000 100000");
  put("/sys/fs/cgroup/a/b/cpu.max", "800000 100000");
  EXPECT_EQ(os::cpu_quota(root_), 3);
}

TEST_F(FakeRoot, FindsAContainersQuotaInCgroupV1) {
  put("/proc/self/cgroup", "3:cpuset:/\n2:cpu,cpuacct:/docker/not_mounted");
  put("/sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000");
  put("/sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1");
  EXPECT_EQ(os::cpu_quota(root_), std::nullopt);
  EXPECT_EQ(os::usable_cores(0b1011, root_), 3);
  put("/sys/fs/cgroup/cpu/cpu.cfs_quota_us", "50000");
  EXPECT_EQ(os::cpu_quota(root_), 1);
  EXPECT_EQ(os::usable_cores(0b1011, root_), 1);
}

TEST_F(FakeRoot, TakesTheTightestMemoryLimitOfEitherVersion) {
  put("/proc/self/cgroup", "4:memory:/docker/not_mounted\n0::/a/b");
  put("/sys/fs/cgroup/a/b/memory.max", "max");
  put("/sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712");
  EXPECT_EQ(os::memory_bytes(root_), sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
  put("/sys/fs/cgroup/a/memory.max", "2000000");
  EXPECT_EQ(os::memory_bytes(root_), 2'000'000);
  put("/sys/fs/cgroup/memory/memory.limit_in_bytes", "1000000");
  EXPECT_EQ(os::memory_bytes(root_), 1'000'000);
}

TEST(Machine, AgreesWithTheCompilersDetection) {
  Isa expected = Isa::portable;
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) expected = Isa::avx2;
  if (__builtin_cpu_supports("avx512vl")) expected = Isa::avx512;
#endif
  EXPECT_EQ(machine().processor_isa, expected);
  EXPECT_EQ(target_for(Isa::avx512).isa, machine().target.isa);
  EXPECT_EQ(target_for(Isa::portable).isa, Isa::portable);
  EXPECT_GE(usable_cores(), 1);
  EXPECT_LE(usable_cores(), os::allowed_cpus().count());
}

// "r-xp", or nothing if the address is not mapped.
std::string rights_at(const void* address) {
  std::ifstream maps("/proc/self/maps");
  std::uintptr_t begin = 0;
  std::uintptr_t end = 0;
  char dash = 0;
  std::string rights;
  std::string rest;
  const auto wanted = std::bit_cast<std::uintptr_t>(address);
  while (maps >> std::hex >> begin >> dash >> end >> rights && std::getline(maps, rest)) {
    if (begin <= wanted && wanted < end) return rights;
  }
  return "";
}

TEST(CodePages, RunButCannotBeWritten) {
  if (!machine().executable_memory) GTEST_SKIP() << "the system forbids executable memory";
#ifdef __aarch64__
  constexpr std::array<std::uint32_t, 2> kReturn42 = {0x52800540, 0xd65f03c0};
#else
  constexpr std::array<std::uint8_t, 6> kReturn42 = {0xb8, 42, 0, 0, 0, 0xc3};
#endif
  // Sanitizers look at the bytes in front of a function before they call it.
  std::vector<std::byte> code(16);
  std::ranges::copy(std::as_bytes(std::span(kReturn42)), std::back_inserter(code));
  const CodePages pages(code);
  EXPECT_EQ(std::bit_cast<int (*)()>(pages.data() + 16)(), 42);
  EXPECT_EQ(rights_at(pages.data()), "r-xp");
}

TEST(Buffer, OnlyLargeOnesTakeHugePages) {
  for (const std::size_t bytes : {1UL, 5000UL, 1UL << 20, (2UL << 20) + 1, (7UL << 20) + 5}) {
    const Buffer buffer(bytes);
    const bool large = bytes >= os::kHugePage / 2;
    EXPECT_EQ(std::bit_cast<std::uintptr_t>(buffer.data()) % (large ? os::kHugePage : 64), 0U);
    EXPECT_GE(buffer.size(), bytes);
    EXPECT_LE(buffer.size() - bytes, large ? os::kHugePage / 2 : 0);
    std::fill_n(buffer.data(), buffer.size(), std::byte{1});
  }
}

TEST(Workspace, IsReusedButNotWhileInUse) {
  const std::byte* first = nullptr;
  {
    const Workspace outer({}, 3 << 20);
    const Workspace inner({}, 100);
    EXPECT_NE(inner.data(), outer.data());
    first = outer.data();
    *outer.data() = std::byte{7};
  }
  const Workspace again({}, 1000);
  EXPECT_EQ(again.data(), first);
  EXPECT_EQ(*again.data(), std::byte{7});
}

TEST(Workspace, IsNotKeptBeyondTheBound) {
  const std::byte* middle = nullptr;
  {
    const Workspace huge({}, kMaxKeptWorkspace + 1);
    middle = huge.data() + kMaxKeptWorkspace / 2;
    EXPECT_EQ(rights_at(middle), "rw-p");
  }
  EXPECT_EQ(rights_at(middle), "");
}

}  // namespace
}  // namespace faltung::detail
