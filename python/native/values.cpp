#include "values.hpp"

#include <string>

namespace faltung::python {
namespace {

std::string shown(nb::handle value) {
  constexpr Py_ssize_t kLongest = 60;
  const nb::str text = nb::repr(value);
  const auto start = nb::steal<nb::str>(PyUnicode_Substring(text.ptr(), 0, kLongest));
  return detail::concat(start.c_str(), nb::len(text) > kLongest ? "..." : "");
}

}  // namespace

void reject_value_type(std::string_view what, nb::handle value, std::string_view expected) {
  PyErr_Clear();
  reject_type(what, " is ", shown(value), "; it must be ", expected);
}

bool is_sequence(nb::handle value) {
  if (PyLong_Check(value.ptr()) || PyUnicode_Check(value.ptr())) return false;
  if (PySequence_Size(value.ptr()) >= 0) return true;
  PyErr_Clear();
  return false;
}

Index read_index(std::string_view what, nb::handle value) {
  const nb::object whole = nb::steal(PyNumber_Index(value.ptr()));
  if (!whole.is_valid()) reject_value_type(what, value, "an int");
  int overflow = 0;
  const Index index = PyLong_AsLongLongAndOverflow(whole.ptr(), &overflow);
  if (overflow != 0) detail::reject(what, " is ", shown(value), "; it must fit in 64 bits");
  return index;
}

double read_number(std::string_view what, nb::handle value) {
  const double number = PyFloat_AsDouble(value.ptr());
  if (PyErr_Occurred() != nullptr) reject_value_type(what, value, "a number");
  return number;
}

bool read_flag(std::string_view what, nb::handle value) {
  const int truth = PyNumber_Check(value.ptr()) != 0 ? PyObject_IsTrue(value.ptr()) : -1;
  if (truth < 0) reject_value_type(what, value, "True or False");
  return truth != 0;
}

std::string_view read_text(std::string_view what, nb::handle value) {
  Py_ssize_t length = 0;
  const char* const text = PyUnicode_AsUTF8AndSize(value.ptr(), &length);
  if (text == nullptr) reject_value_type(what, value, "a str");
  return {text, static_cast<std::size_t>(length)};
}

Dims read_dims(std::string_view what, nb::handle value) {
  if (!is_sequence(value)) reject_value_type(what, value, "a sequence of ints");
  if (nb::len(value) > Dims::kCapacity) {
    detail::reject(what, " is ", shown(value), "; it must have at most ", Dims::kCapacity,
                   " values");
  }
  Dims dims;
  for (const nb::handle each : value) {
    if (PyIndex_Check(each.ptr()) == 0) reject_value_type(what, value, "a sequence of ints");
    dims.push_back(read_index(what, each));
  }
  return dims;
}

PerAxis read_per_axis(std::string_view what, nb::handle value) {
  if (is_sequence(value)) return read_dims(what, value);
  if (PyIndex_Check(value.ptr()) == 0) reject_value_type(what, value, "an int, or one per axis");
  return read_index(what, value);
}

nb::tuple to_tuple(const Dims& dims) {
  auto tuple = nb::steal<nb::tuple>(PyTuple_New(std::ssize(dims)));
  if (!tuple.is_valid()) throw nb::python_error();
  Py_ssize_t i = 0;
  for (const Index value : dims) PyTuple_SetItem(tuple.ptr(), i++, nb::int_(value).release().ptr());
  return tuple;
}

}  // namespace faltung::python
