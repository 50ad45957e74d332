#include "codegen/kernel/expression.h"

#include "codegen/kernel/scalar.h"

namespace shapejit::codegen {

Expr RoundToOddF64(Expr x) {
  if (SizeOf(x.type()) < 8) return x.To(Type::kF64);
  const Expr odd = Select((x & 0x7ff) == 0, x, (x & ~x.Bits(0x7ff)) | 0x800);
  const Expr nearest = x.To(Type::kF64);
  return Select(Abs(nearest) < 0x1p53, nearest, odd.To(Type::kF64));
}

Expr CopySign(Expr magnitude, Expr sign) {
  const Expr bits = sign.As(GetUnsignedType(SizeOf(sign.type())));
  return (magnitude.As(bits.type()) | (bits & bits.Bits(GetSignBit(sign.type())))).As(sign.type());
}

}  // namespace shapejit::codegen
