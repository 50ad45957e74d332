shapejit_test(runtime SOURCES executable_test.cc ops_test.cc threads_test.cc workspace_test.cc DEPENDS shapejit_test_support)
