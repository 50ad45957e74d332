#pragma once

#include <cstddef>
#include <cstring>
#include <memory>

#include "shapejit/literal.h"

namespace shapejit {

// The implementation of an Executable: one module, loaded for one target.
class Engine {
 public:
  virtual ~Engine() = default;

  // One pointer for each flattened parameter and result. Safe to call from many threads at once.
  virtual void Run(const void* const* inputs, void* const* outputs, void* stream) const = 0;

  // The temporary memory that a caller may provide. An engine that always manages its own keeps these defaults.
  virtual std::size_t workspace_bytes() const { return 0; }
  // `workspace` has workspace_bytes() bytes. If it is null, this is the same as Run.
  virtual void RunInWorkspace(const void* const* inputs, void* const* outputs, void* /*workspace*/,
                              void* stream) const {
    Run(inputs, outputs, stream);
  }

  // These manage Run's buffers, for callers that hold Literals. The defaults implement a CPU; a GPU's engine
  // overrides all four, on the null stream.
  virtual std::shared_ptr<void> Upload(Literal literal) const {
    auto owner = std::make_shared<Literal>(std::move(literal));
    return {owner, owner->data()};
  }
  virtual void Download(const void* /*uploaded*/, Literal& /*literal*/) const {}
  virtual void Copy(void* destination, const void* source, std::size_t bytes) const {
    std::memcpy(destination, source, bytes);
  }
  virtual void Wait() const {}
};

}  // namespace shapejit
