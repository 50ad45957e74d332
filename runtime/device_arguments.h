#pragma once

#include <memory>
#include <vector>

#include "shapejit/executable.h"

namespace shapejit {

// One call's inputs and results, in the memory of the executable's target.
class DeviceArguments {
 public:
  DeviceArguments(const Executable& executable, const std::vector<Literal>& inputs);

  // On a GPU this only queues the work.
  void Run() const { executable_.Run(inputs_, outputs_); }
  // Waits for every queued run.
  std::vector<Literal> DownloadResults();

 private:
  void* UploadLiteral(const Literal& literal);

  const Executable& executable_;
  std::vector<Literal> results_;
  std::vector<std::shared_ptr<void>> buffers_;
  std::vector<const void*> inputs_;
  std::vector<void*> outputs_;
};

}  // namespace shapejit
