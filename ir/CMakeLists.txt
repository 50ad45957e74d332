shapejit_library(ir DEPENDS shapejit_support SOURCES
  attributes.cc dims.cc half.cc literal.cc module.cc module_builder.cc opcode.cc scalar.cc shape.cc type.cc
  builder/arrays.cc builder/builder.cc builder/elementwise.cc
  text/attributes.cc text/debug_tables.cc text/omitted_shape.cc text/parser.cc text/printer.cc
  text/requirements.cc text/scanner.cc text/unsupported.cc text/values.cc
  verify/reductions.cc verify/data_movement.cc verify/op_view.cc verify/shape_inference.cc verify/window.cc)
