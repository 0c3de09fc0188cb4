// im2col, col2im, pack_weights and convert.
#include "faltung/columns.hpp"

#include <array>

#include "array.hpp"
#include "core/element.hpp"
#include "faltung/convert.hpp"
#include "module.hpp"
#include "settings.hpp"
#include "values.hpp"

namespace faltung::python {
namespace {

using detail::name_of;

MatrixFormat read_format(nb::handle order, nb::handle align, nb::handle align_out) {
  constexpr std::array<std::string_view, 4> kOrders = {"channel_major", "batch_inner", "tap_major",
                                                       "blocked4"};
  const std::size_t found = detail::find_name("order", read_text("order", order), kOrders);
  return {static_cast<ColumnOrder>(found), read_index("align", align),
          read_index("align_out", align_out)};
}

// An int stands for the same size on each axis of `input_shape`.
Dims read_kernel(nb::handle kernel, const Dims& input_shape, Layout layout) {
  if (is_sequence(kernel)) return read_dims("kernel", kernel);
  const Index size = read_per_axis("kernel", kernel).values[0];
  Dims sizes{size};
  const std::size_t others = layout == Layout::blocked4 ? 3 : 2;
  while (sizes.size() + others < input_shape.size()) sizes.push_back(size);
  return sizes;
}

std::optional<Positions> read_positions(nb::handle positions) {
  if (positions.is_none()) return {};
  const Dims pair = read_dims("positions", positions);
  if (pair.size() == 2) return Positions{pair[0], pair[1]};
  detail::reject("positions is ", detail::to_string(pair), "; it must be (first, count)");
}

// The columns of one input shape.
struct Unfolding {
  Dims input_shape;
  Columns columns;
  Dims shape;

  Unfolding(const Settings& settings, nb::handle input, nb::handle kernel,
            const MatrixFormat& format, nb::handle positions)
      : input_shape(read_dims("input_shape", input)),
        columns{.kernel = read_kernel(kernel, input_shape, settings.geometry.layout),
                .geometry = settings.geometry,
                .format = format,
                .positions = read_positions(positions)},
        shape(columns.shape(input_shape)) {}
};

void check_matrix_type(const Array& matrix, const Array& tensor) {
  const DType own = matrix.view().type;
  const DType other = tensor.view().type;
  if (own == other || (other == DType::f32 && size_of(own) == 2)) return;
  reject_type(matrix.name(), " has type ", name_of(own), "; it must be ", name_of(other), " like ",
              tensor.name(), other == DType::f32 ? ", or f16 or bf16" : "");
}

Options options_for(const Settings& settings, const Array& from, const Array& to) {
  if (settings.compute) detail::reject("compute_dtype is set; a copy multiplies nothing");
  to.require_beside(from);
  Options options = settings.options;
  from.direct(options);
  return options;
}

void run_im2col(const Unfolding& unfolding, const Settings& settings, const Array& x,
                const Array& out) {
  out.require_shape(unfolding.shape);
  check_matrix_type(out, x);
  const Options options = options_for(settings, x, out);
  x.run([&](Stream stream) { im2col(x.view(), out.view(), unfolding.columns, options, stream); });
}

void run_col2im(const Unfolding& unfolding, const Settings& settings, const Array& matrix,
                const Array& out, nb::handle accumulate) {
  matrix.require_shape(unfolding.shape);
  out.require_shape(unfolding.input_shape);
  if (detail::is_integer(matrix.view().type)) {
    reject_type("columns has type ", name_of(matrix.view().type), "; it must be a float");
  }
  check_matrix_type(matrix, out);
  const Store store = read_flag("accumulate", accumulate) ? Store::accumulate : Store::overwrite;
  const Options options = options_for(settings, matrix, out);
  matrix.run([&](Stream stream) {
    col2im(matrix.view(), out.view(), unfolding.columns, store, options, stream);
  });
}

void run_pack_weights(const MatrixFormat& format, const Array& w, const Array& out) {
  check_matrix_type(out, w);
  const Options options = options_for({}, w, out);
  w.run([&](Stream stream) { pack_weights(w.view(), out.view(), format, options, stream); });
}

void run_convert(const Array& x, const Array& out) {
  const Options options = options_for({}, x, out);
  x.run([&](Stream stream) { convert(x.view(), out.view(), options, stream); });
}

}  // namespace

void bind_columns(nb::module_& module) {
  const auto typed = nb::arg();
  const auto any = nb::arg().none();
  nb::class_<MatrixFormat>(module, "MatrixFormat")
      .def("packed_shape",
           [](const MatrixFormat& self, const Array& w) {
             return to_tuple(packed_shape(w.view().shape, self));
           })
      .def("pack_weights", run_pack_weights);
  module.def("read_format", read_format, any, any, any);
  nb::class_<Unfolding>(module, "Unfolding")
      .def(nb::init<const Settings&, nb::handle, nb::handle, const MatrixFormat&, nb::handle>(),
           typed, any, any, typed, any)
      .def_prop_ro("shape", [](const Unfolding& self) { return to_tuple(self.shape); })
      .def_prop_ro("input_shape", [](const Unfolding& self) { return to_tuple(self.input_shape); })
      .def("im2col", run_im2col)
      .def("col2im", run_col2im, typed, typed, typed, any);
  module.def("convert", run_convert);
}

}  // namespace faltung::python
