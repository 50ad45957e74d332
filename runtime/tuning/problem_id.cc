#include "runtime/tuning/problem_id.h"

#include <fmt/core.h>
#include <xxhash.h>

#include <algorithm>
#include <span>

#include "ir/attributes.h"

namespace shapejit {
namespace {

// Only small constants can affect the generated code.
constexpr std::int64_t kHashedConstantBytes = 64;

// Hashing the fields takes a fraction of the time of printing the module.
class ProblemHash {
 public:
  ProblemHash() { words_.reserve(1024); }

  template <typename... Numbers>
  void Add(Numbers... numbers) {
    (words_.push_back(static_cast<std::int64_t>(numbers)), ...);
  }
  template <typename List>
  void AddList(const List& list) {
    Add(list.size());
    for (const auto item : list) Add(item);
  }

  void AddShape(const Shape& shape) {
    Add(shape.type(), shape.is_tuple(), shape.elements().size());
    AddList(shape.dims());
    AddList(shape.minor_to_major());
    for (const Shape& element : shape.elements()) AddShape(element);
  }

  void AddInstruction(const ir::Instruction& op) {
    AddList(ir::NameOf(op.opcode));  // Its number may change between releases.
    AddShape(op.shape);
    AddList(op.operands);
    AddList(op.callees);
    ir::GetAttributeTable().AppendProblemId(op, words_);
    if (op.opcode == ir::Opcode::kConstant)
      AddList(std::span(op.literal.data(), std::min(op.shape.ByteSize(), kHashedConstantBytes)));
  }

  std::string Finish() const {
    const XXH128_hash_t hash = XXH3_128bits(words_.data(), words_.size() * sizeof(std::int64_t));
    return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
  }

 private:
  Dims words_;
};

}  // namespace

std::string ComputeProblemId(const ir::Module& module, const CompileOptions& options, std::string_view device_model,
                             std::int64_t thread_count) {
  ProblemHash hash;
  hash.AddList(NameOf(options.target));
  hash.AddList(device_model);
  hash.Add(thread_count, module.entry);
  for (const Dims& strides : options.parameter_strides) hash.AddList(strides);
  hash.AddShape(module.result_shape);
  for (const ir::Computation& computation : module.computations) {
    hash.Add(computation.instructions.size(), computation.root);
    for (const ir::Instruction& op : computation.instructions) hash.AddInstruction(op);
  }
  return hash.Finish();
}

}  // namespace shapejit
