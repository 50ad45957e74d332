shapejit_test(jit SOURCES code_pages_test.cc disassemble_test.cc nvrtc_test.cc DEPENDS shapejit_jit)
