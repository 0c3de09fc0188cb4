#include "planner/venue.hpp"

#include <cstdint>

#include "core/require.hpp"
#include "planner/survey.hpp"

namespace faltung::detail {

Memory::Memory(Device device, std::size_t bytes) {
  if (device == Device::cpu) {
    on_host_ = Buffer(bytes);
    return;
  }
  const gpu::Driver& driver = gpu::driver_for(device);
  on_gpu_ = {driver.allocate(bytes), [&driver](std::byte* data) { driver.release(data); }};
}

Venue::Venue(Device device, const TeamSpec& spec, const RunExtras& extras, std::size_t bytes) {
  if (device == Device::cpu) {
    workspace_ = on_host_.emplace(extras.workspace, bytes).data();
    threads_.emplace(spec, workspace_);
    return;
  }
  const gpu::Driver& driver = queue_.emplace(gpu::driver_for(device), extras.stream).driver();
  releases_ = extras.workspace.empty() && bytes > 0;
  workspace_ = releases_ ? driver.allocate_in(extras.stream, bytes) : extras.workspace.data();
}

Venue::~Venue() {
  if (releases_) queue_->driver().release_in(queue_->stream(), workspace_);
}

void Venue::wait() const {
  if (queue_) queue_->wait();
}

void check_reachable(Device device, std::string_view name, const void* data,
                     const Placement& placement) {
  const gpu::Driver& driver = gpu::driver_for(device);
  if (placement.bytes.empty()) return;
  if (!driver.reaches(data)) {
    reject(name, " points at host memory; with device ", name_of(device),
           " it must point at memory of the GPU");
  }
  const auto size = static_cast<std::uintptr_t>(size_of(placement.type));
  if (const auto past = reinterpret_cast<std::uintptr_t>(data) % size; past != 0) {
    reject(name, " starts ", past, " bytes past a multiple of ", size, "; on a GPU, ",
           name_of(placement.type), " elements must start at one");
  }
}

gpu::Queue queue_for(const Options& options, Stream stream,
                     std::initializer_list<NamedView> views) {
  check_options(options);
  if (options.algorithm != Algorithm::automatic && options.algorithm != Algorithm::im2col) {
    throw Unsupported(concat("algorithm is ", name_of(options.algorithm),
                             "; on a GPU, a call without a plan takes auto or im2col"));
  }
  for (const auto& [name, view] : views) {
    check_reachable(options.device, name, view.data,
                    place(name, view.type, view.shape, view.strides));
  }
  return {gpu::driver_for(options.device), stream};
}

}  // namespace faltung::detail
