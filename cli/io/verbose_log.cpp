#include "io/verbose_log.hpp"

#include <algorithm>

#include "io/text.hpp"

namespace faltung::cli {
namespace {

// oneDNN describes a deconvolution from its own input, which is the convolution's output.
std::string swap_input_and_output(std::string descriptor) {
  for (char& c : descriptor) c = c == 'i' ? 'o' : c == 'o' ? 'i' : c;
  return descriptor;
}

}  // namespace

bool is_log_line(std::string_view line) {
  const std::string text = lower_case(trim(line));
  return !text.starts_with('#') && (text.find("dnn_verbose,") != std::string::npos ||
                                    text.find("dnnl_verbose,") != std::string::npos);
}

std::optional<LoggedConvolution> read_log_line(std::string_view line) {
  // Versions differ in how many fields they print, so fields are known by their values.
  const std::string text = lower_case(line);
  const std::vector<std::string_view> fields = split(text, ',');
  const auto has = [&](std::string_view field) { return std::ranges::count(fields, field) > 0; };
  const bool transposed = has("deconvolution");
  if (!has("exec") || !(has("convolution") || transposed)) return std::nullopt;

  const auto descriptor = std::ranges::find_if(fields, [](std::string_view field) {
    return (field.starts_with("mb") || field.starts_with('g')) &&
           field.find("ic") != std::string_view::npos;
  });
  // The time follows the descriptor. Without it, some of the descriptor may be missing too.
  if (fields.end() - descriptor < 2) {
    throw InvalidArgument("this log line is cut short; it should end in a descriptor and a time");
  }

  LoggedConvolution found{.descriptor = std::string(*descriptor)};
  if (transposed) found.descriptor = swap_input_and_output(found.descriptor);
  if (has("backward_weights")) {
    found.pass = Pass::grad_weight;
  } else if (has("backward_data")) {
    found.pass = transposed ? Pass::forward : Pass::grad_input;
  } else if (transposed) {
    found.pass = Pass::grad_input;
    found.transposed = true;
  }
  return found;
}

}  // namespace faltung::cli
