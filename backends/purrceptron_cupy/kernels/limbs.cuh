// Floats as integers: value = scale * (digit[0] + 256 * digit[1] + ...), with signed bytes for digits.
// A unit's line of weights, or of deltas, has one scale for each segment of its depth.

constexpr int GROUP = 4 * WARP;  // depths, segments and splits are whole groups

struct Limbs {
  Byte* digits;    // (limbs, units, depth)
  double* scales;  // (segments, units)
  double* totals;  // (groups, units): the sum of a group's integers, each times its offset if there is one
  Index units;
  Index depth;
  Index segment;

  __device__ Matrix<Byte> plane(int limb) const { return {digits + limb * units * depth, units, depth}; }
};
