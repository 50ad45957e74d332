#pragma once

#include <map>
#include <string>

namespace cuda_sim {

struct HostCompilation {
  std::string shared_object;  // Empty if the compilation failed.
  std::string log;
};

// Compiles `source`, which may include `headers` by their names, into a shared object for the host.
//
// The host compiler dominates the time of the tests. So if SHAPEJIT_CACHE_DIR is set, its subdirectory cuda-sim keeps a
// precompiled kernel.cuh and every shared object, under hashes of all their inputs. The arch is not an input.
HostCompilation CompileForHost(const std::string& source, const std::map<std::string, std::string>& headers);

}  // namespace cuda_sim
