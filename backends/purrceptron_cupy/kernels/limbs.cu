#include "common.cuh"
#include "limbs.cuh"

// Splits segment blockIdx.y of unit blockIdx.x. `factor` is (units, length) if ALONG, else (length, units).
template <int LIMBS, bool ALONG>
__global__ void __launch_bounds__(1024)
    split_into_limbs(Matrix<float> factor, const float* offset, Limbs limbs) {
  constexpr double LARGEST = 127 << 8 * (LIMBS - 1);
  const Index unit = blockIdx.x, length = ALONG ? factor.width : factor.height;
  const Index start = blockIdx.y * limbs.segment, stop = min(start + limbs.segment, limbs.depth);
  const auto value = [&](Index k) {
    return k < length ? factor.values[ALONG ? unit * factor.width + k : k * factor.width + unit] : 0.0f;
  };

  // Without its sign, a float's bits sort as its size does, and NaN comes last instead of getting lost.
  unsigned peak_bits = 0;
#pragma unroll 4
  for (Index k = start + threadIdx.x; k < stop; k += blockDim.x)
    peak_bits = max(peak_bits, __float_as_uint(value(k)) & 0x7fffffff);
  const double peak = __uint_as_float(reduce_block(peak_bits, Larger()));
  // Integers cannot carry NaN or infinity, so the scale does: peak - peak is NaN for both, else zero.
  if (threadIdx.x == 0) limbs.scales[blockIdx.y * limbs.units + unit] = peak / LARGEST + (peak - peak);
  const double inverse_scale = peak > 0 ? LARGEST / peak : 0;

  for (Index first = start + 4 * threadIdx.x; first < stop; first += 4 * blockDim.x) {
    unsigned words[LIMBS] = {};
    double total = 0;
#pragma unroll
    for (int i = 0; i < 4; i++) {
      int integer = __double2int_rn(value(first + i) * inverse_scale);
      total += double(integer) * (offset && first + i < length ? offset[first + i] : 1);
      // A low byte of 128 or more reads as negative, so the next digit takes a carry.
      for (int limb = 0; limb < LIMBS; limb++, integer = (integer + 128) >> 8)
        words[limb] |= (integer & 255u) << 8 * i;
    }
    for (int limb = 0; limb < LIMBS; limb++)
      limbs.tile<LIMBS>(unit, first)->word(limb, unit % UNITS, first % STAGE) = words[limb];
    total = reduce_lanes(total, Sum());
    if (threadIdx.x % WARP == 0) limbs.totals[first / GROUP * limbs.units + unit] = total;
  }
}
