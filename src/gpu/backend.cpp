// The only file that knows which back ends the build has.
#include "gpu/backend.hpp"

#include <array>

#include "core/require.hpp"

namespace faltung::detail::gpu {

// Defined by vendor/driver.cu, once for each compiler.
const Driver& cuda_driver();
const Driver& hip_driver();

namespace {

const Driver*& substitute_for(Device device) {
  static std::array<const Driver*, 3> substitutes{};
  return substitutes.at(static_cast<std::size_t>(device));
}

}  // namespace

void Queue::for_each(Index count, Task task) {
  for (Index i = 0; i < count; ++i) task(i, nullptr);
}

const Driver* find_driver(Device device) {
  if (const Driver* substitute = substitute_for(device)) return substitute;
#ifdef FALTUNG_CUDA
  if (device == Device::cuda) return &cuda_driver();
#endif
#ifdef FALTUNG_HIP
  if (device == Device::hip) return &hip_driver();
#endif
  return nullptr;
}

const Driver& driver_for(Device device) {
  if (const Driver* driver = find_driver(device)) return *driver;
  throw Unsupported(concat("device is ", name_of(device), "; this build has no such back end (",
                           device == Device::cuda ? "FALTUNG_CUDA" : "FALTUNG_HIP",
                           "=ON adds it)"));
}

void substitute_driver(Device device, const Driver* driver) {
  substitute_for(device) = driver;
}

const Services& services() {
  static const Services none{};
  return none;
}

}  // namespace faltung::detail::gpu
