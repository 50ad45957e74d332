#include "ir/verify/shape_inference.h"

#include "ir/dims.h"
#include "ir/scalar.h"
#include "support/error.h"

namespace shapejit::ir {
namespace {

using enum Opcode;

bool AcceptsTuples(Opcode opcode) { return opcode >= kCall || opcode == kCopy || opcode == kParameter; }

std::string_view DescribeTypes(TypeSet types) {
  switch (types) {
    case kPredTypes:
      return "pred";
    case kFloatTypes:
      return "a float";
    case kIntegerTypes:
      return "an integer";
    case kLogicalTypes:
      return "pred or an integer";
    default:
      return "an integer or a float";
  }
}

void CheckOperandKinds(const OpView& op) {
  const OpcodeInfo& info = GetOpcodeInfo(op->opcode);
  if (info.arity != OpcodeInfo::kVariadic && op.size() != info.arity) {
    ThrowError("takes {}, but has {}", FormatCount(info.arity, "operand"), op.size());
  }
  if (AcceptsTuples(op->opcode)) return;
  for (int i = 0; i < op.size(); ++i) {
    if (op[i].is_tuple()) ThrowError("takes arrays, not tuples, but {}", op.DescribeOperand(i));
  }
  if (op.size() > 0 && !IsIn(op[0].type(), info.types)) {
    ThrowError("the element type must be {}, but {}", DescribeTypes(info.types), op.DescribeOperand(0));
  }
}

// Between types of different widths, a last dimension counts the narrow elements that make a wide one.
Shape InferBitcastConvert(const OpView& op) {
  const int from = SizeOf(op[0].type());
  const int to = SizeOf(op->shape.type());
  Dims dims = op[0].dims();
  if (from > to) dims.push_back(from / to);
  if (from < to) {
    if (dims.empty() || dims.back() != to / from) {
      ThrowError("making {} needs a last dimension of {}, but {}", NameOf(op->shape.type()), to / from,
                 op.DescribeOperand(0));
    }
    dims.pop_back();
  }
  return {op->shape.type(), dims};
}

Shape InferElementwise(const OpView& op) {
  if (op->opcode == kBitcastConvert) return InferBitcastConvert(op);
  // The operand that has the shape of the result. It is the second of select and clamp.
  const int main_operand = op.size() == 3 ? 1 : 0;
  for (int i = 0; i < op.size(); ++i) {
    if (op->opcode != kSelect || i > 0) op.ExpectSameType(main_operand, i);
    const bool may_be_scalar = op->opcode == kClamp || (op->opcode == kSelect && i == 0);
    if (!may_be_scalar || op[i].rank() > 0) op.ExpectSameDims(main_operand, i);
  }
  if (op->opcode == kReducePrecision) {
    CheckAtLeast(op->exponent_bits, 1, "exponent_bits");
    CheckAtLeast(op->mantissa_bits, 0, "mantissa_bits");
  }
  if (op->order != ComparisonOrder::kPartial && !IsFloat(op[0].type())) {
    ThrowError("only floats have a {} order, but {}", op->order == ComparisonOrder::kTotal ? "total" : "weak",
               op.DescribeOperand(0));
  }
  if (op->opcode == kCompare || op->opcode == kIsFinite) return {Type::kPred, op[main_operand].dims()};
  return {op->opcode == kConvert ? op->shape.type() : op[main_operand].type(), op[main_operand].dims()};
}

Shape InferCall(const OpView& op) {
  std::vector<const Shape*> arguments(op.size());
  for (int i = 0; i < op.size(); ++i) arguments[i] = &op[i];
  return op.ExpectParameters(0, arguments);
}

Shape InferTuple(const OpView& op) {
  std::vector<Shape> elements;
  std::int64_t size = 0;
  for (int i = 0; i < op.size(); ++i) {
    CheckTupleSize(size += 1 + CountTupleElements(op[i]));  // Before copying: one large tuple may be listed many times.
    elements.push_back(op[i]);
  }
  return Shape::Tuple(std::move(elements));
}

Shape InferTupleElement(const OpView& op) {
  if (!op[0].is_tuple()) ThrowError("takes a tuple, but {}", op.DescribeOperand(0));
  if (op->index < 0 || op->index >= std::ssize(op[0].elements())) {
    ThrowError("there is no element {}: {}", op->index, op.DescribeOperand(0));
  }
  return op[0].elements()[op->index];
}

}  // namespace

Shape InferShape(const OpView& op) {
  CheckOperandKinds(op);
  if (IsElementwise(op->opcode)) return InferElementwise(op);
  switch (op->opcode) {
    case kConstant:
      return op->literal.shape();
    case kIota:
      if (op->shape.is_tuple()) ThrowError("makes an array, not the tuple {}", op->shape.ToString());
      CheckDimensions({op->index}, op->shape, "iota_dimension");
      return op->shape;
    case kParameter:
      return op->shape;
    case kCopy:
    case kOptBarrier:
      return op[0];
    case kCall:
    case kFusion:
      return InferCall(op);
    case kGetTupleElement:
      return InferTupleElement(op);
    case kTuple:
      return InferTuple(op);
    case kGather:
      return InferGather(op);
    default:
      return op->opcode <= kTranspose ? InferDataMovement(op) : InferReduction(op);
  }
}

}  // namespace shapejit::ir
