// G.711 mu-law, one sample at a time. Samples lie between -1 and 1.

export const PHONE_SAMPLE_RATE = 8000;
const BIAS = 0x84;
const CLIP = 32635;

export function encodeMulaw(sample) {
  const magnitude = Math.min(Math.round(Math.abs(sample) * 32768), CLIP) + BIAS;
  const exponent = 24 - Math.clz32(magnitude);
  const mantissa = (magnitude >> (exponent + 3)) & 0x0f;
  return ~((sample < 0 ? 0x80 : 0) | (exponent << 4) | mantissa) & 0xff;
}

export function decodeMulaw(byte) {
  const bits = ~byte;
  const magnitude = ((((bits & 0x0f) << 3) + BIAS) << ((bits >> 4) & 0x07)) - BIAS;
  return (bits & 0x80 ? -magnitude : magnitude) / 32768;
}
