#include "planner/packing_cache.hpp"

#include <algorithm>

#include "runtime/lock.hpp"

namespace faltung::detail {

PackingCache::Entries::iterator PackingCache::locate(std::string_view key) {
  return std::ranges::find_if(entries_,
                              [key](const auto& entry) { return entry && entry->key == key; });
}

std::shared_ptr<const Packing> PackingCache::find(std::string_view key) {
  const auto lock = lock_object(this);
  Entries::iterator found = locate(key);
  if (found == entries_.end()) return nullptr;
  std::rotate(entries_.begin(), found, found + 1);
  return entries_.front();
}

void PackingCache::insert(std::shared_ptr<const Packing> packing) {
  const auto lock = lock_object(this);
  Entries::iterator slot = std::min(locate(packing->key), entries_.end() - 1);
  slot->swap(packing);  // the old one is freed after the lock is released
  std::rotate(entries_.begin(), slot, slot + 1);
}

}  // namespace faltung::detail
