// The built-in threads. They start when first needed, and again in a forked child; they spin for a
// moment after each job and then sleep; and they are never joined, so exit has nothing to wait for.
#pragma once

#include "core/function_ref.hpp"
#include "runtime/cores.hpp"

namespace faltung::detail {

// Calls work(0) on this thread and offers work(i) to worker i, for each i from 1 to below `lanes`.
// The workers pass the offer on to each other. It is withdrawn when the lane that made it ends, so
// any lane must be able to finish the whole job. Returns when all calls have ended; or false at
// once, with none made, if the pool is serving another call.
bool try_run_on_pool(int lanes, FunctionRef<void(int lane)> work);

// Starts the workers now, so that a later call with this many lanes allocates nothing. It wakes
// none that sleeps.
void reserve_pool(int lanes);

}  // namespace faltung::detail
