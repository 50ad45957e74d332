shapejit_test(tune
  SOURCES fixture.cc record_test.cc released_files_test.cc schedules_test.cc search_test.cc tuner_test.cc
  DEPENDS shapejit_test_support shapejit_tune)
target_compile_definitions(tune_test PRIVATE SHAPEJIT_FIXTURE_DIRECTORY="${PROJECT_SOURCE_DIR}/tests/fixtures")
