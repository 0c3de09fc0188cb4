#pragma once

namespace faltung::detail {

// How often any thread of this program has called operator new.
long allocations();

}  // namespace faltung::detail
