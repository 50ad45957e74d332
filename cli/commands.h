#pragma once

#include <string>
#include <vector>

#include "shapejit/executable.h"

// What each command does, apart from the parsing of its flags. Each throws Error on failure.
namespace shapejit::cli {

struct Arguments {
  std::string module_path;
  CompileOptions options;
  std::vector<std::string> input_paths;
  std::vector<std::string> output_paths;
  std::string stage;
  bool check = false;
  bool stats = false;
  bool json = false;
};

void RunCommand(const Arguments& arguments);
void EmitCommand(const Arguments& arguments);
void BenchCommand(const Arguments& arguments);
void InfoCommand();

}  // namespace shapejit::cli
