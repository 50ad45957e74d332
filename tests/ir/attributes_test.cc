#include "ir/attributes.h"

#include <gmock/gmock.h>

#include <set>

namespace shapejit::ir {
namespace {

Dims ComputeCseWords(const AttributeTable& table, const Instruction& instruction) {
  Dims words;
  table.AppendCseKey(instruction, words);
  return words;
}

Dims ComputeIdWords(const AttributeTable& table, const Instruction& instruction) {
  Dims words;
  table.AppendProblemId(instruction, words);
  return words;
}

// Sets the field of `attribute` to a value other than its default. Returns false if it has no field.
bool ChangeField(const AttributeInfo& attribute, Instruction& instruction) {
  return std::visit(
      [&]<typename Storage>(const Storage& storage) {
        if constexpr (std::is_pointer_v<Storage>) {
          using T = std::remove_cvref_t<decltype(storage(instruction))>;
          const_cast<T&>(storage(instruction)) = T(1);  // For a vector, one element.
        }
        return std::is_pointer_v<Storage>;
      },
      attribute.storage);
}

TEST(AttributeTableTest, EachFieldChangesTheCseKeyAndTheProblemId) {
  const AttributeTable& table = GetAttributeTable();
  std::set<std::string_view> checked_names;
  for (int i = 0; i <= static_cast<int>(Opcode::kTuple); ++i) {
    const Instruction original{.opcode = static_cast<Opcode>(i)};
    std::set<Dims> keys{ComputeCseWords(table, original)};
    std::set<Dims> ids{ComputeIdWords(table, original)};
    for (const AttributeInfo* attribute : table.GetAttributes(original.opcode)) {
      Instruction changed = original;
      if (!ChangeField(*attribute, changed)) continue;
      checked_names.insert(attribute->name);
      EXPECT_TRUE(keys.insert(ComputeCseWords(table, changed)).second) << attribute->name;
      EXPECT_TRUE(ids.insert(ComputeIdWords(table, changed)).second) << attribute->name;
    }
  }
  EXPECT_THAT(checked_names, ::testing::IsSupersetOf({"window", "epsilon", "offset_dims", "order", "is_reverse"}));
}

TEST(AttributeTableTest, ANewRowChangesOnlyTheIdsOfInstructionsThatSetIt) {
  const std::vector<AttributeInfo> rows = {{"index", kField<&Instruction::index>, {Opcode::kIota}, {}, {0}},
                                           {"first", kField<&Instruction::dimensions>, {}, {Opcode::kAdd}},
                                           {"second", kField<&Instruction::slice_sizes>, {}, {Opcode::kAdd}}};
  const AttributeTable old_table({rows.data(), 1});
  const AttributeTable new_table(rows);
  const Instruction unset{.opcode = Opcode::kAdd};
  const Instruction other_op{.opcode = Opcode::kReverse, .dimensions = {2}};
  EXPECT_EQ(ComputeIdWords(new_table, unset), ComputeIdWords(old_table, unset));
  EXPECT_EQ(ComputeIdWords(new_table, other_op), ComputeIdWords(old_table, other_op));

  const Instruction first{.opcode = Opcode::kAdd, .dimensions = {2}};
  const Instruction second{.opcode = Opcode::kAdd, .slice_sizes = {2}};
  for (const auto compute : {ComputeIdWords, ComputeCseWords}) {
    EXPECT_EQ((std::set{compute(new_table, unset), compute(new_table, first), compute(new_table, second)}).size(), 3U);
  }
}

}  // namespace
}  // namespace shapejit::ir
