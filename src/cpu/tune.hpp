#pragma once
#include <cstdlib>
#include "faltung/view.hpp"
#define tune(name, fallback)                      \
  ([] {                                           \
    static const char* v = std::getenv("T_ON");   \
    return v;                                     \
  }() && std::getenv("T_" name)                   \
       ? Index{std::atol(std::getenv("T_" name))} \
       : Index{fallback})
