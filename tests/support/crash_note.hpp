#pragma once

#include <string>

namespace faltung::test {

// While one lives, a crash first prints its text. A fault at a guard page would otherwise not say
// which of thousands of problems caused it.
class CrashNote {
 public:
  explicit CrashNote(const std::string& text);
  ~CrashNote();
  CrashNote(const CrashNote&) = delete;
  CrashNote& operator=(const CrashNote&) = delete;

 private:
  std::string text_;
  const std::string* outer_;
};

}  // namespace faltung::test
