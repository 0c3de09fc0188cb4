#include "io/workload.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <map>

#include "core/descriptor.hpp"
#include "io/input_file.hpp"
#include "io/text.hpp"
#include "io/verbose_log.hpp"

namespace faltung::cli {
namespace {

struct Builtin {
  std::string_view name;
  std::string_view text;
};

constexpr std::array kBuiltins{
#include "workloads.inc"
};

// Enough for a log of a million convolutions.
constexpr std::size_t kMaxFileBytes = std::size_t{256} << 20;

std::string read_file(const std::string& path) {
  InputFile file(path == "-" ? "/dev/stdin" : path);
  std::string bytes;
  std::array<char, 1 << 16> block{};
  while (const std::size_t count = file.read(block.data(), block.size())) {
    bytes.append(block.data(), count);
    if (bytes.size() > kMaxFileBytes) {
      throw InvalidArgument(fmt::format("a workload may take {} MiB at most", kMaxFileBytes >> 20));
    }
  }
  return bytes;
}

std::string_view without_comment(std::string_view line) {
  bool quoted = false;
  for (std::size_t i = 0; i < line.size(); ++i) {
    if (line[i] == '"') quoted = !quoted;
    if (line[i] == '#' && !quoted) return trim(line.substr(0, i));
  }
  return trim(line);
}

// Whether the line begins with keys and numbers, a channel count among them.
bool resembles_descriptor(std::string_view line) {
  const std::string text = lower_case(line);
  const std::string_view word = std::string_view(text).substr(
      0, text.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_-"));
  for (std::size_t i = 0; i + 2 < word.size(); ++i) {
    const bool key = (word.substr(i, 2) == "ic" || word.substr(i, 2) == "oc") &&
                     (i == 0 || std::isalpha(word[i - 1]) == 0);
    if (key && std::isdigit(word[i + 2]) != 0) return true;
  }
  return false;
}

Layer parse_layer(std::string_view text, const Problem& defaults) {
  detail::Descriptor parsed = detail::parse_descriptor(text, defaults);
  const bool transposed =
      parsed.problem.pass == Pass::grad_input && defaults.pass != Pass::grad_input;
  return {.problem = std::move(parsed.problem),
          .name = parsed.name.empty() ? std::string(text) : parsed.name,
          .repeats = parsed.repeats,
          .transposed = transposed};
}

// A log lists every execution, so equal lines become the repeats of one layer.
class LogReader {
 public:
  void read(std::string_view line, Problem defaults, std::vector<Layer>& layers) {
    const std::optional<LoggedConvolution> found = read_log_line(line);
    if (!found) return;
    defaults.pass = found->pass.value_or(defaults.pass);
    const auto [place, is_new] = places_.try_emplace(
        std::tuple(found->descriptor, defaults.pass, found->transposed), layers.size());
    if (is_new) {
      layers.push_back(parse_layer(found->descriptor, defaults));
      layers.back().transposed = found->transposed;
    } else {
      ++layers[place->second].repeats;
    }
  }

 private:
  std::map<std::tuple<std::string, Pass, bool>, std::size_t> places_;
};

}  // namespace

std::vector<std::string_view> builtin_workloads() {
  std::vector<std::string_view> names;
  names.reserve(kBuiltins.size());
  for (const Builtin& builtin : kBuiltins) names.push_back(builtin.name);
  return names;
}

std::vector<Layer> parse_layers(std::string_view bytes, const Problem& defaults) {
  const std::string text = decode_text(bytes);
  const std::vector<std::string_view> lines = split(text, '\n');
  const bool is_log = std::ranges::any_of(lines, is_log_line);
  std::vector<Layer> layers;
  LogReader log;
  for (std::size_t i = 0; i < lines.size(); ++i) {
    with_context(fmt::format("line {}", i + 1), [&] {
      const std::string_view line = without_comment(lines[i]);
      if (is_log_line(lines[i])) {
        log.read(lines[i], defaults, layers);
      } else if (is_log ? resembles_descriptor(line) : !line.empty()) {
        layers.push_back(parse_layer(line, defaults));
      }
    });
  }
  if (layers.empty()) {
    throw InvalidArgument(is_log ? "this log holds no executed convolution"
                                 : "there is no descriptor here; give one a line, such as "
                                   "mb1_ic3oc64_ih224kh7sh2ph3");
  }
  return layers;
}

Workload load_workload(const std::string& source, const Problem& defaults) {
  return with_context(source, [&]() -> Workload {
    const auto* builtin = std::ranges::find(kBuiltins, lower_case(source), &Builtin::name);
    if (builtin != kBuiltins.end()) {
      return {std::string(builtin->name), parse_layers(builtin->text, defaults)};
    }
    if (source == "-" || access(source.c_str(), F_OK) == 0) {
      return {source, parse_layers(read_file(source), defaults)};
    }
    if (resembles_descriptor(trim(source))) {
      const Layer layer = parse_layer(trim(source), defaults);
      return {layer.name, {layer}};
    }
    throw InvalidArgument(fmt::format(
        "this is no file, no descriptor such as mb1_ic3oc64_ih224kh7sh2ph3, and none of {}",
        join(builtin_workloads(), ", ")));
  });
}

}  // namespace faltung::cli
