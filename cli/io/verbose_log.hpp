// The lines that oneDNN prints under ONEDNN_VERBOSE.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "faltung/problem.hpp"

namespace faltung::cli {

struct LoggedConvolution {
  std::string descriptor;  // of the convolution y = conv(x, w), also for a transposed one
  bool transposed = false;
  std::optional<Pass> pass = {};  // none for an ordinary forward pass
};

bool is_log_line(std::string_view line);

// Nothing unless the line records the execution of a convolution.
std::optional<LoggedConvolution> read_log_line(std::string_view line);

}  // namespace faltung::cli
