shapejit_test(ir
  SOURCES attributes_test.cc builder_test.cc limits_test.cc literal_test.cc parser_test.cc scalar_test.cc
  short_forms_test.cc verify_test.cc
  DEPENDS shapejit_reference)
