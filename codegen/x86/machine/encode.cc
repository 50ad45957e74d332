#include "codegen/x86/machine/encode.h"

#include <asmjit/x86.h>
#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <ranges>
#include <string>

#include "codegen/kernel/affine.h"
#include "codegen/x86/machine/fold_loads.h"
#include "codegen/x86/machine/register_allocator.h"
#include "shapejit/error.h"

namespace shapejit::codegen::x86 {
namespace {

namespace ax = asmjit::x86;
using Id = ax::Inst::Id;

// The frame is on the calling thread's stack, which may be small.
constexpr int kMaxFrameBytes = 256 << 10;
constexpr int kStackProbeBytes = 4096;  // One page.
// The frame offset of the caller's rsp, after the arguments.
constexpr int kCallerStackPointer = 8 * kKernelArgumentCount;
constexpr std::array kCalleeSaved{ax::rbx, ax::rbp, ax::r12, ax::r13, ax::r14, ax::r15};
constexpr std::array kArguments{ax::rdi, ax::rsi, ax::rdx, ax::rcx, ax::r8};

class FirstErrorHandler final : public asmjit::ErrorHandler {
 public:
  void handleError(asmjit::Error /*error*/, const char* message, asmjit::BaseEmitter* /*origin*/) override {
    if (text.empty()) text = message;
  }
  std::string text;
};

class Encoder {
 public:
  explicit Encoder(const MachineFunction& function)
      : function_(function),
        instructions_(FoldLoads(function, function.FlattenRegions())),
        allocation_(AllocateRegisters(function, instructions_)),
        labels_(instructions_.size()) {
    holder_.init(asmjit::Environment(asmjit::Arch::kX64));
    holder_.setErrorHandler(&error_);
    holder_.attach(&assembler_);
    assembler_.addDiagnosticOptions(asmjit::DiagnosticOptions::kValidateAssembler);
    pool_ = assembler_.newLabel();
  }

  std::vector<std::byte> EncodeAll() {
    if (allocation_.frame_bytes > kMaxFrameBytes) {
      throw Error(
          ErrorCode::kResourceExhausted,
          fmt::format("a kernel needs {} bytes of stack, more than the limit of {} KiB: its reducer is too large",
                      allocation_.frame_bytes, kMaxFrameBytes >> 10));
    }
    EmitPrologue();
    for (std::size_t position = 0; position < instructions_.size(); ++position) EmitInstruction(position);
    EmitEpilogue();
    assembler_.align(asmjit::AlignMode::kData, 64);
    assembler_.bind(pool_);
    assembler_.embed(function_.pool().data(), function_.pool().size());
    if (!error_.text.empty())
      throw Error(ErrorCode::kInternal, "the assembler rejected an instruction: " + error_.text);
    const auto* bytes = reinterpret_cast<const std::byte*>(assembler_.bufferData());
    return {bytes, bytes + assembler_.offset()};
  }

 private:
  void EmitPrologue() {
    for (const ax::Gp& reg : kCalleeSaved) assembler_.push(reg);
    assembler_.mov(ax::rax, ax::rsp);
    assembler_.and_(ax::rsp, -kStackAlignment);
    // Touch each page, so that a stack overflow faults on the guard page and does not skip it.
    for (int remaining = allocation_.frame_bytes; remaining > 0; remaining -= kStackProbeBytes) {
      assembler_.sub(ax::rsp, std::min(remaining, kStackProbeBytes));
      assembler_.mov(ax::qword_ptr(ax::rsp, kCallerStackPointer), ax::rax);
    }
    for (int i = 0; i < kKernelArgumentCount; ++i) assembler_.mov(ax::qword_ptr(ax::rsp, 8 * i), kArguments[i]);
  }

  void EmitEpilogue() {
    assembler_.mov(ax::rsp, ax::qword_ptr(ax::rsp, kCallerStackPointer));
    for (const ax::Gp& reg : std::views::reverse(kCalleeSaved)) assembler_.pop(reg);
    assembler_.vzeroupper();
    assembler_.ret();
  }

  int GetRegisterSize(RegisterClass register_class) const {
    return register_class != RegisterClass::kVector ? 8 : GetVectorBytes(function_.isa());
  }

  ax::Reg GetPhysicalRegister(RegisterClass register_class, std::uint32_t number, int size = 0) const {
    if (size == 0) size = GetRegisterSize(register_class);
    if (register_class == RegisterClass::kMask) return ax::k(number);
    if (register_class == RegisterClass::kGeneral)
      return size == 8 ? ax::Reg(ax::gpq(number)) : ax::Reg(ax::gpd(number));
    return size == 64 ? ax::Reg(ax::zmm(number)) : size == 32 ? ax::Reg(ax::ymm(number)) : ax::Reg(ax::xmm(number));
  }

  static Id GetMoveInstruction(RegisterClass register_class) {
    return register_class == RegisterClass::kGeneral  ? Id::kIdMov
           : register_class == RegisterClass::kVector ? Id::kIdVmovaps
                                                      : Id::kIdKmovq;
  }

  static std::uint32_t GetTemporary(RegisterClass register_class, int number) {
    return (register_class == RegisterClass::kGeneral  ? kGeneralTemporaries
            : register_class == RegisterClass::kVector ? kVectorTemporaries
                                                       : kMaskTemporaries)
        .at(number);
  }

  bool IsInRegister(Reg reg) const { return allocation_.locations[reg.id].kind == ValueLocation::Kind::kRegister; }

  asmjit::Operand GetConstantOperand(RegisterClass register_class, std::int64_t index, int size) const {
    if (register_class == RegisterClass::kGeneral) return asmjit::Imm(index);
    return ax::ptr(pool_, static_cast<std::int32_t>(index), size);
  }

  // Returns the location of `reg` as a register, memory or immediate operand.
  asmjit::Operand GetLocationOperand(Reg reg, int size = 0) const {
    const auto [kind, index] = allocation_.locations[reg.id];
    const RegisterClass register_class = function_.GetRegisterClass(reg);
    if (size == 0) size = GetRegisterSize(register_class);
    if (kind == ValueLocation::Kind::kRegister) return GetPhysicalRegister(register_class, index, size);
    if (kind == ValueLocation::Kind::kFrame) return ax::ptr(ax::rsp, static_cast<std::int32_t>(index), size);
    return GetConstantOperand(register_class, index, size);
  }

  void MoveToRegister(std::uint32_t number, Reg reg) {
    const ax::Reg to = GetPhysicalRegister(function_.GetRegisterClass(reg), number);
    if (const asmjit::Operand from = GetLocationOperand(reg); from != to)
      assembler_.emit(GetMoveInstruction(function_.GetRegisterClass(reg)), to, from);
  }

  void MoveFromRegister(std::uint32_t number, Reg reg) {
    const ax::Reg from = GetPhysicalRegister(function_.GetRegisterClass(reg), number);
    if (const asmjit::Operand to = GetLocationOperand(reg); from != to)
      assembler_.emit(GetMoveInstruction(function_.GetRegisterClass(reg)), to, from);
  }

  // Returns the number of a register that holds `reg`. A spilled value is loaded into the next temporary.
  std::uint32_t EnsureInRegister(Reg reg) {
    if (IsInRegister(reg)) return allocation_.locations[reg.id].index;
    const RegisterClass register_class = function_.GetRegisterClass(reg);
    const std::uint32_t number = GetTemporary(register_class, temporaries_used_[static_cast<int>(register_class)]++);
    MoveToRegister(number, reg);
    return number;
  }

  std::uint32_t GetDestination(Reg reg) const {
    return IsInRegister(reg) ? allocation_.locations[reg.id].index : GetTemporary(function_.GetRegisterClass(reg), 0);
  }

  asmjit::Operand PrepareSource(const Operand& source) {
    switch (source.kind) {
      case Operand::Kind::kRegister:
        return GetPhysicalRegister(function_.GetRegisterClass(source.reg), EnsureInRegister(source.reg), source.size);
      case Operand::Kind::kImmediate:
        return asmjit::Imm(source.value);
      case Operand::Kind::kMemory: {
        const ax::Gp base = source.reg ? ax::gpq(EnsureInRegister(source.reg)) : ax::rsp;
        const auto displacement = static_cast<std::int32_t>(source.value);
        if (!source.index) return ax::ptr(base, displacement, source.size);
        return ax::ptr(base, ax::gpq(EnsureInRegister(source.index)), source.shift, displacement, source.size);
      }
      case Operand::Kind::kNone:
        break;
    }
    return {};
  }

  void EmitNativeInstruction(const Instruction& instruction) {
    std::array<asmjit::Operand, 5> operands;
    std::size_t count = 0;
    if (instruction.result)
      operands[count++] =
          GetPhysicalRegister(instruction.register_class, GetDestination(instruction.result), instruction.size);
    if (instruction.tied_source) {
      MoveToRegister(GetDestination(instruction.result), instruction.tied_source);
      temporaries_used_[static_cast<int>(instruction.register_class)] = 1;
    }
    const int foldable = instruction.FindFoldableSource();
    for (int index = 0; const Operand& source : instruction.sources) {
      if (source.kind == Operand::Kind::kNone) break;
      operands[count++] = index++ == foldable ? GetLocationOperand(source.reg, source.size) : PrepareSource(source);
    }
    if (instruction.mask) {
      temporaries_used_[static_cast<int>(RegisterClass::kMask)] = 1;  // k0 cannot be a write mask.
      assembler_.k(ax::k(EnsureInRegister(instruction.mask)));
      if (instruction.is_zero_masked) assembler_.z();
    }
    assembler_.emitOpArray(instruction.op, operands.data(), count);
    if (instruction.result) MoveFromRegister(GetDestination(instruction.result), instruction.result);
  }

  void EmitCompare(const Operand& a, const Operand& b) {
    const asmjit::Operand left = PrepareSource(a);
    assembler_.emit(Id::kIdCmp, left, PrepareSource(b));
  }

  void EmitCall(const Instruction& call) {
    MoveToRegister(GetTemporary(RegisterClass::kVector, 0), call.sources[1].reg);
    if (call.sources[2].reg) MoveToRegister(GetTemporary(RegisterClass::kVector, 1), call.sources[2].reg);
    assembler_.emit(Id::kIdCall, PrepareSource(call.sources[0]));
    MoveFromRegister(GetTemporary(RegisterClass::kVector, 0), call.result);
  }

  void EmitEnd(const Instruction& end) {
    if (instructions_[end.body].op != kLoop) {
      assembler_.bind(labels_[end.body]);
      return;
    }
    assembler_.emit(Id::kIdAdd, GetLocationOperand(end.sources[0].reg), PrepareSource(end.sources[2]));
    EmitCompare(end.sources[0], end.sources[1]);
    assembler_.jl(labels_[end.body]);
  }

  void EmitInstruction(std::size_t position) {
    const Instruction& instruction = instructions_[position];
    const auto& sources = instruction.sources;
    const Reg result = instruction.result;
    temporaries_used_ = {};
    switch (instruction.op) {
      case kConstant:
        if (IsInRegister(result))
          assembler_.emit(GetMoveInstruction(instruction.register_class), GetLocationOperand(result),
                          GetConstantOperand(instruction.register_class, sources[0].value,
                                             GetRegisterSize(instruction.register_class)));
        return;
      case kNop:
        return;
      case kMove:
        return IsInRegister(result) ? MoveToRegister(GetDestination(result), sources[0].reg)
                                    : MoveFromRegister(EnsureInRegister(sources[0].reg), result);
      case kBelow:
        EmitCompare(sources[0], sources[1]);
        assembler_.sbb(ax::rax, ax::rax);
        return MoveFromRegister(ax::rax.id(), result);
      case kQuotient:
        MoveToRegister(ax::rax.id(), sources[0].reg);
        MoveToRegister(ax::r11.id(), sources[1].reg);
        assembler_.xor_(ax::edx, ax::edx);
        assembler_.div(ax::r11);
        return MoveFromRegister(ax::rax.id(), result);
      case kCall:
        return EmitCall(instruction);
      case kLoop:
        assembler_.emit(Id::kIdMov, GetLocationOperand(result), PrepareSource(sources[0]));
        assembler_.bind(labels_[position] = assembler_.newLabel());
        return;
      case kIfBelow:
      case kUnlessBelow:
        EmitCompare(sources[0], sources[1]);
        assembler_.emit(instruction.op == kIfBelow ? Id::kIdJae : Id::kIdJb, labels_[position] = assembler_.newLabel());
        return;
      case kEnd:
        return EmitEnd(instruction);
      default:
        return EmitNativeInstruction(instruction);
    }
  }

  const MachineFunction& function_;
  std::vector<Instruction> instructions_;
  Allocation allocation_;
  std::vector<asmjit::Label> labels_;
  FirstErrorHandler error_;
  asmjit::CodeHolder holder_;
  ax::Assembler assembler_;
  asmjit::Label pool_;
  std::array<int, 3> temporaries_used_{};
};

}  // namespace

std::vector<std::byte> EncodeFunction(const MachineFunction& function) { return Encoder(function).EncodeAll(); }

}  // namespace shapejit::codegen::x86
