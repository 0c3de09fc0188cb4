#include "channel.hpp"

#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>

namespace faltung::bench {
namespace {

// Stopping and continuing a process can cut a transfer short.
template <class Byte, class Transfer>
bool transfer_all(Transfer transfer, int socket, Byte* data, std::size_t size) {
  while (size > 0) {
    const ssize_t moved = transfer(socket, data, size, MSG_NOSIGNAL);
    if (moved < 0 && errno == EINTR) continue;
    if (moved <= 0) return false;
    data += moved;
    size -= moved;
  }
  return true;
}

}  // namespace

Channel::~Channel() {
  close(socket_);
}

// MessagePack, unlike JSON text, carries NaN and names in any encoding.
bool Channel::send(const Json& message) const {
  const std::vector<std::uint8_t> bytes = Json::to_msgpack(message);
  const std::size_t size = bytes.size();
  return transfer_all(::send, socket_, reinterpret_cast<const char*>(&size), sizeof size) &&
         transfer_all(::send, socket_, bytes.data(), size);
}

std::optional<Json> Channel::receive() const {
  std::size_t size = 0;
  if (!transfer_all(recv, socket_, reinterpret_cast<char*>(&size), sizeof size))
    return std::nullopt;
  std::vector<std::uint8_t> bytes(size);
  if (!transfer_all(recv, socket_, bytes.data(), size)) return std::nullopt;
  return Json::from_msgpack(bytes);
}

}  // namespace faltung::bench
