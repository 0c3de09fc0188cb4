// The header of NumPy's .npy files, versions 1 to 3.
#pragma once

#include <string>

#include "faltung/view.hpp"
#include "io/input_file.hpp"

namespace faltung::cli {

struct NpyHeader {
  char kind = 'f';       // NumPy's letter: f, i, u or b
  Index size = 4;        // of an element, in bytes
  bool swapped = false;  // not in this machine's byte order
  bool fortran_order = false;
  Dims shape;  // a scalar counts as one element

  // Throws Unsupported for bf16, which NumPy lacks.
  static NpyHeader of(DType type, const Dims& shape);

  // Leaves the file at the first element. Refuses anything but an array of real numbers.
  static NpyHeader read(InputFile& file);
  std::string bytes() const;

  std::string type_name() const;  // NumPy's: "float32"
};

}  // namespace faltung::cli
