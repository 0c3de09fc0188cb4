#pragma once

#include <stdexcept>

namespace faltung {

// Every refusal derives from this. Its message is one line: the argument, its value and what would
// be right. Outputs are untouched when one is thrown.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// The request has no meaning.
class InvalidArgument : public Error {
 public:
  using Error::Error;
};

// The request has a meaning, but this build, this processor or the named algorithm cannot serve it.
class Unsupported : public Error {
 public:
  using Error::Error;
};

}  // namespace faltung
