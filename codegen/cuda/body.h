#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "codegen/kernel/kernel.h"

namespace shapejit::codegen::cuda {

// The names of predicates, all of which must hold.
using Conditions = std::set<std::string>;

Conditions IntersectConditions(const Conditions& a, const Conditions& b);
std::string PrintConjunction(const Conditions& conditions);

// A number that differs between threads, from zero to below `extent`.
struct Variable {
  std::int64_t extent = 1;
  std::string definition;
};

// The straight-line code of one device function. Values are the names of constants in it, and equal ones are shared.
// Loads and stores are asked for one element at a time, and come out merged into vectors, with the loads first.
// Every Affine here is over the variables.
class Body {
 public:
  explicit Body(const std::vector<Buffer>& buffers) : buffers_(buffers) {}

  // Returns the new variable. Its definition may use ExpandIndex.
  Affine AddVariable(Variable variable);
  Interval ComputeBounds(const Affine& index) const { return index.ComputeBounds(extents_); }

  std::string DefineValue(Type type, const std::string& expression);
  // An s32 or, if that could overflow, an s64.
  std::string PrintIndex(const Affine& index);
  // The same as one expression that defines no name, for the definition of a variable that may never be used.
  std::string ExpandIndex(const Affine& index) const;
  bool IsWide(const Affine& index) const;
  // Adds to `conditions` unless the range always holds. Returns false if it never does.
  bool Require(const BoundsCheck& range, Conditions& conditions);

  // The element must exist where the conditions hold. Elsewhere the value means nothing.
  std::string Load(int buffer, const Affine& offset, const Conditions& conditions);
  std::string Gather(int buffer, const Affine& offset, const std::string& computed, Conditions conditions);
  void Store(int buffer, const Affine& offset, const std::string& value, const Conditions& conditions);

  // Each ends the code, and returns its lines. Call TakeStores first.
  std::vector<std::string> TakeStores();
  std::vector<std::string> TakeValues();

  // Whether anything relied on the alignment of an argument.
  bool UsesVectorsOfArguments() const { return vectors_of_arguments_; }

 private:
  struct Element {
    std::int64_t offset;  // From the group's base.
    std::string value;
    Conditions conditions;
  };
  // The accesses of one buffer that are a constant apart.
  struct AccessGroup {
    int buffer;
    Affine base;
    std::vector<Element> elements;
  };

  std::string Define(std::vector<std::string>& lines, char prefix, std::string_view type,
                     const std::string& expression);
  AccessGroup& FindAccessGroup(std::deque<AccessGroup>& groups, int buffer, const Affine& offset,
                               const Conditions* only_under);
  std::int64_t GetElementCount(int buffer) const;
  template <typename Visit>
  void ForEachVector(AccessGroup& group, bool exact, Visit visit);
  std::string LoadVector(const AccessGroup& group, const Affine& start, int width, std::span<const Element> elements);

  const std::vector<Buffer>& buffers_;
  std::vector<Variable> variables_;
  Dims extents_;
  std::unordered_map<std::string, std::string> names_;  // By type and expression.
  std::vector<std::string> index_lines_;
  std::vector<std::string> value_lines_;
  std::deque<AccessGroup> loads_;
  std::deque<AccessGroup> stores_;
  int next_name_ = 0;
  bool vectors_of_arguments_ = false;
};

}  // namespace shapejit::codegen::cuda
