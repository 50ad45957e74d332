shapejit_test(reference SOURCES check_test.cc interpreter_test.cc DEPENDS shapejit_reference)
