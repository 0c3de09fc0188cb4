#include "support/crash_note.hpp"

#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>

namespace faltung::test {
namespace {

using SignalAction = struct sigaction;

std::atomic<const std::string*> current_note = nullptr;
std::array<SignalAction, NSIG> earlier_actions;

// On return the fault happens again, and goes to whoever handled it before: a sanitizer, perhaps.
void print_note(int signal) {
  if (const std::string* note = current_note.exchange(nullptr)) {
    [[maybe_unused]] const auto written = write(STDERR_FILENO, note->data(), note->size());
  }
  sigaction(signal, &earlier_actions[signal], nullptr);
}

bool install_handlers() {
  SignalAction action{};
  action.sa_handler = print_note;
  for (const int signal : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT}) {
    sigaction(signal, &action, &earlier_actions[signal]);
  }
  return true;
}

}  // namespace

CrashNote::CrashNote(const std::string& text)
    : text_("\nCrashed in:" + text + "\n"), outer_(current_note.exchange(&text_)) {
  [[maybe_unused]] static const bool installed = install_handlers();
}

CrashNote::~CrashNote() {
  current_note = outer_;
}

}  // namespace faltung::test
