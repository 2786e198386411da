// Float32 arithmetic with the CPU's bits, on drivers that are free to rewrite it.
//
// A compiler may fuse or reorder `*` and `+`. `precise` forbids that, but becomes an unoptimised
// function call in Metal. So the shaders use fma alone, with a 1 and a -0 that the compiler cannot
// see, which costs the same as the operator. Division and square root may be 2.5 units in the last
// place off, so they are corrected in integers.

float Mul(float a, float b) { return fma(a, b, dispatch.negative_zero); }
float Add(float a, float b) { return fma(a, dispatch.one, b); }
float Sub(float a, float b) { return fma(a, dispatch.one, -b); }

const uint kSignBit = 0x80000000, kImplicitBit = 0x800000;

int ExponentOf(float x) { return int(floatBitsToUint(x) >> 23 & 0xff); }
uint MantissaOf(float x) { return floatBitsToUint(x) & (kImplicitBit - 1) | kImplicitBit; }
bool IsNormal(float x) { return uint(ExponentOf(x) - 1) < 254; }

// `truncated` is a mantissa with one bit too many. A quotient or a root never lies halfway between
// two floats, so that bit alone decides the rounding.
float Rounded(uint truncated, int exponent, uint sign_bit) {
  const uint mantissa = (truncated + 1) / 2 - kImplicitBit;
  exponent += int(mantissa >> 23);
  const uint magnitude = exponent <= 0     ? 0
                         : exponent >= 255 ? 0x7f800000
                                           : uint(exponent) << 23 | mantissa & (kImplicitBit - 1);
  return uintBitsToFloat(sign_bit | magnitude);
}

float Div(float a, float b) {
  const uint divisor = MantissaOf(b), doubled = MantissaOf(a) < divisor ? 1 : 0;
  const uint dividend = MantissaOf(a) << doubled;
  uint quotient = uint(Mul(float(dividend) / float(divisor), 16777216.0));
  // The remainder is small, so it does not matter that both of its terms overflow.
  int remainder = int((dividend << 24) - quotient * divisor);
  for (; remainder < 0; remainder += int(divisor)) --quotient;
  for (; remainder >= int(divisor); remainder -= int(divisor)) ++quotient;
  const float exact = Rounded(quotient, ExponentOf(a) - ExponentOf(b) - int(doubled) + 127,
                              (floatBitsToUint(a) ^ floatBitsToUint(b)) & kSignBit);
  return IsNormal(a) && IsNormal(b) ? exact : a / b;
}

// `x` must not be negative.
float Sqrt(float x) {
  const uint odd = uint(ExponentOf(x) + 1) & 1, mantissa = MantissaOf(x) << (1 + odd);
  const uint64_t square = uint64_t(mantissa) << 24;
  uint root = uint(Mul(sqrt(float(mantissa)), 4096.0));
  while (uint64_t(root) * root > square) --root;
  while (uint64_t(root + 1) * (root + 1) <= square) ++root;
  return IsNormal(x) ? Rounded(root, (ExponentOf(x) + 127) / 2, 0) : sqrt(x);
}

// The rest follows backend/cpu/kernels/functions.h step by step, which gives the reasons.

const float kExpLimit = 80;

// Returns the scale and the excess, where e^x = scale * (1 + excess).
vec2 SplitExp(float x) {
  const float n = roundEven(Mul(x, 1.44269504));
  const float r = fma(n, 2.12194440e-4, fma(n, -0.693359375, x));
  float series = fma(1.0 / 5040, r, 1.0 / 720);
  series = fma(fma(fma(fma(series, r, 1.0 / 120), r, 1.0 / 24), r, 1.0 / 6), r, 0.5);
  return vec2(intBitsToFloat((int(n) + 127) << 23), fma(series, Mul(r, r), r));
}

float AtMost(float x, float limit) { return x > limit ? limit : x; }

float Exp(float x) {
  const bool vanishes = x < -kExpLimit;
  const vec2 e = SplitExp(vanishes ? 0 : AtMost(x, kExpLimit));
  return vanishes ? 0 : fma(e.x, e.y, e.x);
}

float Sigmoid(float x) { return Div(1, Add(Exp(-x), 1)); }

float Tanh(float x) {
  const vec2 e = SplitExp(AtMost(Mul(abs(x), 2), 20));
  const float less_one = fma(e.x, e.y, Sub(e.x, 1));
  return uintBitsToFloat(floatBitsToUint(Div(less_one, Add(less_one, 2))) |
                         floatBitsToUint(x) & kSignBit);
}

float Softplus(float x) {
  const float t = Exp(-abs(x)), s = Div(t, Add(t, 2)), square = Mul(s, s);
  float series = fma(fma(fma(2.0 / 15, square, 2.0 / 13), square, 2.0 / 11), square, 2.0 / 9);
  series = fma(fma(fma(fma(series, square, 2.0 / 7), square, 2.0 / 5), square, 2.0 / 3), square, 2);
  return fma(series, s, max(x, 0));
}

float NormalBelow(float x) {
  const float z = Mul(abs(x), 0.707106781), t = Div(1, fma(z, 0.3275911, 1));
  float series = fma(fma(1.061405429, t, -1.453152027), t, 1.421413741);
  series = fma(fma(series, t, -0.284496736), t, 0.254829592);
  const float tail = Mul(Mul(Mul(series, t), 0.5), Exp(-Mul(z, z)));
  return x < 0 ? tail : Add(-tail, 1);
}

float RoughlyNormalBelow(float x) {
  return Sigmoid(Mul(x, fma(Mul(x, x), 0.0713548163, 1.59576912)));
}

float Capped(float x, float cap, float inverse) {
  return cap != 0 ? Mul(cap, Tanh(Mul(x, inverse))) : x;
}

float Glu(float gate, float up, Caps caps) {
  if (caps.clamp != 0) {
    gate = AtMost(gate, caps.clamp);
    up = -AtMost(-AtMost(up, caps.clamp), caps.clamp);
  }
  return Mul(Mul(Capped(gate, caps.gate, caps.inverse_gate), Sigmoid(gate)),
             Capped(up, caps.up, caps.inverse_up));
}

// These sum 4, 8 or 16 floats of a shared array: neighbours, then neighbouring pairs, and so on.
#define FOLD_4(all, at) Add(Add(all[at], all[(at) + 1]), Add(all[(at) + 2], all[(at) + 3]))
#define FOLD_8(all, at) Add(FOLD_4(all, at), FOLD_4(all, (at) + 4))
#define FOLD_16(all, at) Add(FOLD_8(all, at), FOLD_8(all, (at) + 8))
