// Floats as integers: value = scale * (digit[0] + 256 * digit[1] + ...), with signed bytes for digits.
// A unit's line of weights, or of deltas, has one scale for each segment of its depth.

enum {
  GROUP = 4 * WARP,  // depths, segments and splits are whole groups
  UNITS = 32,
  STAGE = 64,
};

using Words = Quad<unsigned>;

// The digits of 32 units at 64 depths, stored as the warp's registers want them: for each 16 units and each
// of two steps, a lane's factor A of one mma. A sum may take its terms in any order, so a lane takes the 16
// neighbouring depths from 16 * member on, which is one load of pixels, in place of those that mma names.
template <int LIMBS>
struct DigitTile {
  Words fragments[LIMBS][2][2][WARP];

  // The digits of four depths.
  __device__ unsigned& word(int limb, int unit, int depth) {
    const int step = depth / 8 % 2, lane = unit % 8 * 4 + depth / 16;
    return fragments[limb][unit / 16][step][lane].at[unit / 8 % 2 + depth / 4 % 2 * 2];
  }
};

struct Limbs {
  Byte* digits;    // (tiles of units, stages) of DigitTile
  double* scales;  // (segments, units)
  double* totals;  // (groups, units): the sum of a group's integers, each times its offset if there is one
  Index units;
  Index depth;
  Index segment;

  template <int LIMBS>
  __device__ DigitTile<LIMBS>* tile(Index unit, Index k) const {
    return (DigitTile<LIMBS>*)digits + unit / UNITS * (depth / STAGE) + k / STAGE;
  }
};
