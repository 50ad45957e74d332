#pragma once

#include <span>

namespace shapejit::templates {

struct File {
  const char* name;
  const char* text;
};

// The .cuh files of this folder, embedded at build time.
std::span<const File> Files();

}  // namespace shapejit::templates
