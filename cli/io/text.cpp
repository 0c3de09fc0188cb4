#include "io/text.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <charconv>

namespace faltung::cli {
namespace {

void append_utf8(std::string& text, char32_t code) {
  if (code < 0x80) {
    text += static_cast<char>(code);
    return;
  }
  const int followers = code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  text += static_cast<char>((0xff80U >> followers) | (code >> (6 * followers)));
  for (int i = followers - 1; i >= 0; --i) {
    text += static_cast<char>(0x80U | ((code >> (6 * i)) & 0x3fU));
  }
}

std::string from_utf16(std::string_view bytes, std::endian order) {
  if (bytes.size() % 2 != 0) throw InvalidArgument("this is not text; save it as UTF-8");
  const std::size_t high = order == std::endian::big ? 0 : 1;
  const auto unit = [&](std::size_t at) -> char32_t {
    return static_cast<unsigned char>(bytes[at + high]) * 256U +
           static_cast<unsigned char>(bytes[at + 1 - high]);
  };
  std::string text;
  for (std::size_t at = 0; at < bytes.size(); at += 2) {
    char32_t code = unit(at);
    if (code >> 10 == 0x36 && at + 2 < bytes.size() && unit(at + 2) >> 10 == 0x37) {
      at += 2;  // a surrogate pair
      code = 0x10000 + ((code & 0x3ff) << 10) + (unit(at) & 0x3ff);
    }
    append_utf8(text, code);
  }
  return text;
}

std::string to_utf8(std::string_view bytes) {
  // Without a mark, the zero half of a first ASCII letter gives UTF-16 away.
  if (bytes.starts_with("\xfe\xff") || (bytes.size() > 1 && bytes[0] == 0)) {
    return from_utf16(bytes, std::endian::big);
  }
  if (bytes.starts_with("\xff\xfe") || (bytes.size() > 1 && bytes[1] == 0)) {
    return from_utf16(bytes, std::endian::little);
  }
  return std::string(bytes);
}

std::string replace_all(std::string_view text, std::string_view from, std::string_view to) {
  std::string result;
  for (auto at = text.find(from); at != std::string_view::npos; at = text.find(from)) {
    result.append(text.substr(0, at)).append(to);
    text.remove_prefix(at + from.size());
  }
  return result.append(text);
}

// Removes the colour codes that grep and loggers leave in saved output.
std::string without_colours(std::string_view text) {
  std::string result;
  for (auto at = text.find("\x1b["); at != std::string_view::npos; at = text.find("\x1b[")) {
    const std::size_t end = text.find_first_not_of("0123456789;", at + 2);
    const bool colour = end < text.size() && (text[end] == 'm' || text[end] == 'K');
    result.append(text.substr(0, colour ? at : at + 1));
    text.remove_prefix(colour ? end + 1 : at + 1);
  }
  return result.append(text);
}

// The length of the printable character that begins `text`, or 0.
std::size_t printable_length(std::string_view text) {
  const auto byte = [&](std::size_t i) { return static_cast<unsigned char>(text[i]); };
  if (byte(0) < 0x80) return byte(0) >= 0x20 && byte(0) != 0x7f ? 1 : 0;
  const auto length = static_cast<std::size_t>(std::countl_one(byte(0)));
  if (byte(0) < 0xc2 || byte(0) > 0xf4 || length > text.size()) return 0;
  for (std::size_t i = 1; i < length; ++i) {
    if (byte(i) >> 6 != 2) return 0;
  }
  const bool c1_control = byte(0) == 0xc2 && byte(1) < 0xa0;
  return c1_control ? 0 : length;
}

template <class Number>
bool read_whole(std::string_view text, Number& value) {
  text = trim(text);
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  return error == std::errc{} && end == text.data() + text.size();
}

}  // namespace

std::string decode_text(std::string_view bytes) {
  std::string text = to_utf8(bytes);
  if (text.ends_with('\x1a')) text.pop_back();  // the end-of-file mark of DOS
  if (text.find('\0') != std::string::npos) {
    throw InvalidArgument("this is not text; save it as UTF-8");
  }
  text = replace_all(text, "\xef\xbb\xbf", "");  // byte-order marks; joined files have several
  text = replace_all(text, "\xc2\xa0", " ");     // no-break spaces, from web pages
  return replace_all(replace_all(without_colours(text), "\r\n", "\n"), "\r", "\n");
}

std::string printable(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const std::size_t length = printable_length(text);
    if (length == 0) result += fmt::format("\\x{:02x}", static_cast<unsigned char>(text[0]));
    result += text.substr(0, length);
    text.remove_prefix(std::max<std::size_t>(length, 1));
  }
  return result;
}

std::string_view trim(std::string_view text) {
  constexpr std::string_view kBlanks = " \t\n\v\f\r";
  text.remove_prefix(std::min(text.find_first_not_of(kBlanks), text.size()));
  return text.substr(0, text.find_last_not_of(kBlanks) + 1);
}

std::string lower_case(std::string_view text) {
  std::string result(text);
  for (char& c : result) {
    if (c >= 'A' && c <= 'Z') c = static_cast<char>(c - 'A' + 'a');
  }
  return result;
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (auto at = text.find(separator); at != std::string_view::npos; at = text.find(separator)) {
    parts.push_back(text.substr(0, at));
    text.remove_prefix(at + 1);
  }
  parts.push_back(text);
  return parts;
}

std::string join(std::span<const std::string_view> parts, std::string_view separator) {
  std::string text;
  for (std::size_t i = 0; i < parts.size(); ++i)
    text.append(i > 0 ? separator : "").append(parts[i]);
  return text;
}

Index parse_integer(std::string_view text, Index low, Index high) {
  Index value = 0;
  if (!read_whole(text, value)) {
    throw InvalidArgument(fmt::format("'{}' is not a whole number of at most 64 bits", text));
  }
  if (value < low)
    throw InvalidArgument(fmt::format("{} is too small; give {} or more", value, low));
  if (value > high) {
    throw InvalidArgument(fmt::format("{} is too large; give {} or less", value, high));
  }
  return value;
}

double parse_real(std::string_view text) {
  double value = 0;
  if (!read_whole(text, value)) throw InvalidArgument(fmt::format("'{}' is not a number", text));
  return value;
}

}  // namespace faltung::cli
