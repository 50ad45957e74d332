#include "codegen/x86/machine/register_allocator.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <map>
#include <random>
#include <tuple>
#include <vector>

namespace shapejit::codegen::x86 {
namespace {

using Kind = ValueLocation::Kind;
// The allocator treats all native instructions alike, so any id below the pseudo-instructions will do.
constexpr std::uint32_t kNativeOp = 1;

class RegisterAllocatorTest : public testing::TestWithParam<Isa> {
 protected:
  Reg DefineValue(RegisterClass register_class = RegisterClass::kVector) {
    return function_.EmitPinned({kNativeOp, {}, register_class});
  }
  std::vector<Reg> DefineValues(int count, RegisterClass register_class = RegisterClass::kVector) {
    std::vector<Reg> values(count);
    for (Reg& value : values) value = DefineValue(register_class);
    return values;
  }
  void UseValue(Reg value) { function_.EmitSideEffect({kNativeOp, {value}}); }
  void UseValues(const std::vector<Reg>& values) {
    for (const Reg value : values) UseValue(value);
  }
  Reg EmitCall(Reg argument) { return function_.EmitPinned({kCall, {Operand(Address(), 8), argument}}); }
  void EmitLoop(const MachineFunction::Body& body) {
    function_.EmitLoop(Operand::Immediate(0), Operand::Immediate(2), 1, [&](Reg) { body(); });
  }
  void EmitRandomRegion(std::mt19937& generator, bool has_calls, std::vector<Reg> values, int depth) {
    for (int i = 0; i < 80 >> depth; ++i) {
      const Reg value = values[generator() % values.size()];
      const auto choice = generator() % 20;
      if (choice == 0 && depth < 2) {
        EmitLoop([&] { EmitRandomRegion(generator, has_calls, values, depth + 1); });
      } else if (choice == 1 && has_calls) {
        values.push_back(EmitCall(value));
      } else if (choice < 10) {
        values.push_back(DefineValue(static_cast<RegisterClass>(choice % 3)));
      } else {
        UseValue(value);
      }
    }
  }
  int GetVectorCapacity() const { return GetVectorRegisterCount(GetParam()) - std::ssize(kVectorTemporaries); }
  Kind GetKind(Reg value) const { return allocation_.locations[value.id].kind; }
  std::int64_t GetIndex(Reg value) const { return allocation_.locations[value.id].index; }
  int CountSpills(const std::vector<Reg>& values) const {
    return std::ranges::count_if(values, [&](Reg value) { return GetKind(value) != Kind::kRegister; });
  }

  // Allocates, then traces which value each register and stack slot holds, running every loop twice. Each input must be
  // in its location when it is read, so this fails if two live values share one or a call destroys one.
  void AllocateAndVerify() {
    const std::vector<Instruction> instructions = function_.FlattenRegions();
    allocation_ = AllocateRegisters(function_, instructions);
    std::map<std::tuple<Kind, RegisterClass, std::int64_t>, Reg> contents;
    const auto get_contents = [&](Reg value) -> Reg& {
      // The classes have separate registers, and share the frame.
      const RegisterClass space = GetKind(value) == Kind::kFrame ? RegisterClass() : function_.GetRegisterClass(value);
      return contents[{GetKind(value), space, GetIndex(value)}];
    };
    std::vector<bool> has_repeated(instructions.size());
    for (std::size_t position = 0; position < instructions.size(); ++position) {
      const Instruction& instruction = instructions[position];
      instruction.ForEachInput(
          [&](Reg input) { EXPECT_EQ(get_contents(input).id, input.id) << "instruction " << position; });
      if (instruction.op == kCall)
        std::erase_if(contents, [](const auto& entry) { return std::get<Kind>(entry.first) == Kind::kRegister; });
      if (instruction.result) get_contents(instruction.result) = instruction.result;
      if (instruction.op == kEnd && instructions[instruction.body].op == kLoop) {
        has_repeated[position].flip();
        if (has_repeated[position]) position = instruction.body;
      }
    }
  }

  MachineFunction function_{GetParam()};
  Allocation allocation_;
};

TEST_P(RegisterAllocatorTest, UsesEveryRegisterExceptTheTemporariesBeforeSpilling) {
  const std::vector<Reg> vectors = DefineValues(GetVectorCapacity());
  const std::vector<Reg> integers = DefineValues(12, RegisterClass::kGeneral);
  const std::vector<Reg> masks = DefineValues(6, RegisterClass::kMask);
  for (const auto& values : {vectors, integers, masks}) UseValues(values);
  AllocateAndVerify();
  EXPECT_EQ(CountSpills(vectors) + CountSpills(integers) + CountSpills(masks), 0);
  constexpr int kRsp = 4;
  for (const Reg value : vectors) EXPECT_FALSE(std::ranges::contains(kVectorTemporaries, GetIndex(value)));
  for (const Reg value : masks) EXPECT_FALSE(std::ranges::contains(kMaskTemporaries, GetIndex(value)));
  for (const Reg value : integers) {
    EXPECT_FALSE(std::ranges::contains(kGeneralTemporaries, GetIndex(value)));
    EXPECT_NE(GetIndex(value), kRsp);
  }
}

TEST_P(RegisterAllocatorTest, SpillsOnlyTheExcessAndReusesSpillSlots) {
  const std::vector<Reg> first = DefineValues(GetVectorCapacity() + 3);
  UseValues(first);
  const std::vector<Reg> second = DefineValues(GetVectorCapacity() + 1);
  UseValues(second);
  AllocateAndVerify();
  EXPECT_EQ(CountSpills(first), 3);
  EXPECT_EQ(CountSpills(second), 1);
  EXPECT_EQ(allocation_.frame_bytes, function_.frame_bytes() + (3 * kStackAlignment));
}

TEST_P(RegisterAllocatorTest, SpillsTheValueThatTheLoopDoesNotUse) {
  const std::vector<Reg> used_in_loop = DefineValues(GetVectorCapacity());
  const Reg unused_in_loop = DefineValue();
  EmitLoop([&] { UseValues(used_in_loop); });
  UseValue(unused_in_loop);
  AllocateAndVerify();
  EXPECT_EQ(GetKind(unused_in_loop), Kind::kFrame);
  EXPECT_EQ(CountSpills(used_in_loop), 0);
}

TEST_P(RegisterAllocatorTest, KeepsAValueLiveUntilTheEndOfTheOutermostLoopThatUsesIt) {
  const Reg invariant = DefineValue();
  Reg local;
  EmitLoop([&] {
    EmitLoop([&] { UseValue(invariant); });
    local = DefineValue();
    UseValue(local);
  });
  const Reg after_loop = DefineValue();
  UseValue(after_loop);
  AllocateAndVerify();
  EXPECT_NE(GetIndex(local), GetIndex(invariant));
  EXPECT_EQ(GetIndex(after_loop), GetIndex(invariant));
}

TEST_P(RegisterAllocatorTest, SpillsValuesThatAreLiveAcrossACallAndRematerializesConstants) {
  const Reg live_across = DefineValue();
  const Reg constant = function_.EmitInteger(42);
  const Reg argument = DefineValue();
  const Reg result = EmitCall(argument);
  UseValues({live_across, constant, result});
  AllocateAndVerify();
  EXPECT_EQ(GetKind(live_across), Kind::kFrame);
  EXPECT_EQ(GetKind(constant), Kind::kConstant);
  EXPECT_EQ(GetIndex(constant), 42);
  EXPECT_EQ(CountSpills({argument, result}), 0);
}

TEST_P(RegisterAllocatorTest, GivesAResultTheRegisterOfItsTiedSourceAndOfNoOtherInput) {
  const Reg other = DefineValue();
  const Reg tied = DefineValue();
  const Reg first = function_.EmitPinned({.op = kNativeOp, .sources = {other}, .tied_source = tied});
  const Reg last_input = DefineValue();
  const Reg second = function_.EmitPinned({.op = kNativeOp, .sources = {last_input}, .tied_source = first});
  UseValues({first, second});
  AllocateAndVerify();
  EXPECT_EQ(GetIndex(first), GetIndex(tied));
  EXPECT_NE(GetIndex(second), GetIndex(last_input));
}

TEST_P(RegisterAllocatorTest, NeverGivesTwoLiveValuesOneLocationInRandomFunctions) {
  for (unsigned seed = 0; seed < 30; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 generator(seed);
    function_ = MachineFunction(GetParam());
    const std::vector<Reg> long_lived = DefineValues(GetVectorCapacity() + 1);
    EmitRandomRegion(generator, /*has_calls=*/seed % 3 == 0, long_lived, 0);
    UseValues(long_lived);
    AllocateAndVerify();
    EXPECT_GT(CountSpills(long_lived), 0);
  }
}

INSTANTIATE_TEST_SUITE_P(Isas, RegisterAllocatorTest, testing::Values(Isa::kAvx2, Isa::kAvx512));

}  // namespace
}  // namespace shapejit::codegen::x86
