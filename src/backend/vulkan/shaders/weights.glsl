// Exact decoding of BF16, int8, FP8 and MXFP4. A pair is two BF16 values in one word, with the even
// column in the low half.

vec2 Bf16Pair(uint pair) { return uintBitsToFloat(uvec2(pair << 16, pair & 0xffff0000)); }

// Decodes the four codes in `codes`. `scale` has the BF16 scale in its low half.
vec4 Int8Weights(uint codes, uint scale) {
  const float factor = uintBitsToFloat(scale << 16);
  const ivec4 values = ivec4(uvec4(codes) << uvec4(24, 16, 8, 0)) >> 24;
  return fma(vec4(values), vec4(factor), vec4(dispatch.negative_zero));
}

// The FP8 functions follow backend/formats/fp8.h. This one returns the address of a row's scales.
uint64_t Fp8Scales(WeightView weights, uint row, uint cols) {
  const uint across = ((cols - 1) >> weights.log_cols) + 1;
  return weights.scales +
         ((weights.first_row + row) >> weights.log_rows) * across * weights.scale_bytes;
}

// Returns the bits of the factor for column `col`, from the scales of its row.
uint Fp8Factor(WeightView weights, uint64_t scales, uint col) {
  const uint64_t at = scales + (col >> weights.log_cols) * weights.scale_bytes;
  uint bits = ByteAt(at);
  if (weights.scale_bytes == 2) bits = HalfWordAt(at) << 16;
  if (weights.scale_bytes == 4) bits = WordAt(at);
  const float factor = fma(uintBitsToFloat(bits), 256, dispatch.negative_zero);
  return weights.scale_bytes == 1 ? min(bits + 8, 255) << 23 : floatBitsToUint(factor);
}

vec2 Fp8HighBytes(uint pair) { return unpackHalf2x16(pair & 0x80008000 | pair >> 1 & 0x3f803f80); }

vec4 Fp8Weights(uint codes, uint factor) {
  const vec4 values = vec4(Fp8HighBytes(codes << 8), Fp8HighBytes(codes)).xzyw;
  return fma(values, vec4(uintBitsToFloat(factor)), vec4(dispatch.negative_zero));
}

// Decodes codes 0 and 4 of `codes`. The bits of a code, placed at the low end of a half-precision
// exponent, are its value times 2^-14.
vec2 TwoSmallCodes(uint codes) {
  return unpackHalf2x16((codes & 0x70007) << 9 | (codes & 0x80008) << 12);
}

// Decodes the eight codes in `codes` into `low` and `high`.
void Mxfp4Weights(uint codes, uint scale, out vec4 low, out vec4 high) {
  const vec2 halves[4] = {TwoSmallCodes(codes), TwoSmallCodes(codes >> 4),
                          TwoSmallCodes(codes >> 8), TwoSmallCodes(codes >> 12)};
  low = vec4(halves[0].x, halves[1].x, halves[2].x, halves[3].x);
  high = vec4(halves[0].y, halves[1].y, halves[2].y, halves[3].y);
  const vec4 zeros = vec4(dispatch.negative_zero);
  uint factor = (scale + 14) << 23;
  // Such a scale times 2^14 is no float, so the two are applied in turn. Scale 255 is NaN.
  [[dont_flatten]] if (scale > 240) {
    low = fma(low, vec4(16384), zeros);
    high = fma(high, vec4(16384), zeros);
    factor = scale == 255 ? 0x7fc00000 : scale << 23;
  }
  low = fma(low, vec4(uintBitsToFloat(factor)), zeros);
  high = fma(high, vec4(uintBitsToFloat(factor)), zeros);
}
