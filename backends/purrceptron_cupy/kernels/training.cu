// Losses and optimiser steps. Their formulas stand in the kernel contract.

#include "common.cuh"

enum Loss { SIGMOID, SOFTMAX, SQUARED, POISSON };

// Where the threads of a grid add up a loss.
struct Tally {
  double* of_block;
  unsigned* arrivals;  // zero between launches

  // The last block to arrive adds the blocks' sums in order, so the bits never depend on timing.
  __device__ void add(double value, const Table<double>& losses) const {
    __shared__ bool last;
    value = reduce_block(value, Sum());
    if (threadIdx.x == 0) {
      of_block[blockIdx.x] = value;
      __threadfence();
      last = atomicInc(arrivals, gridDim.x - 1) == gridDim.x - 1;
      __threadfence();
    }
    __syncthreads();
    if (!last) return;
    value = 0;
    for (unsigned block = threadIdx.x; block < gridDim.x; block += blockDim.x)
      value += ((volatile double*)of_block)[block];
    value = reduce_block(value, Sum());
    if (threadIdx.x == 0) *losses.row() += value;
  }
};

// A run of `lanes` lanes shares a row of logits. wanted (labels, outputs), weights (labels,).
extern "C" __global__ void loss(Index kind, Matrix<Real> logits, Table<int> labels, const Real* wanted,
                                const Real* weights, double ceiling, double scale, Index lanes, Real* delta,
                                Tally tally, Table<double> losses) {
  const auto capped = [ceiling](Real cost) { return cost > ceiling ? Real(ceiling) : cost; };  // NaN stays
  const int* const label_of = labels.row();
  const int lane = threadIdx.x % lanes;
  double total = 0;
  // Whole warps go round, for the shuffles. Lanes past the last row see a row with no outputs.
  FOR_EACH(slot, (logits.height * lanes + WARP - 1) / WARP * WARP) {
    const Index row = slot / lanes, outputs = row < logits.height ? logits.width : 0;
    const Index label = outputs ? label_of[row] : 0;
    const Real* const z = logits.values + row * outputs;
    const Real weight = Real(scale) * weights[label];

    Real peak = outputs ? z[0] : 0, powers = 0;
    if (kind == SOFTMAX) {
      for (Index j = lane; j < outputs; j += lanes) peak = Larger()(peak, z[j]);
      peak = reduce_lanes(peak, Larger(), lanes);
      double sum = 0;
      for (Index j = lane; j < outputs; j += lanes) sum += exp(z[j] - peak);
      powers = reduce_lanes(sum, Sum(), lanes);
    }
    for (Index j = lane; j < outputs; j += lanes) {
      const Real logit = z[j], target = wanted[label * outputs + j];
      Real predicted, cost;
      if (kind == SIGMOID) {
        // log(1 + e^z) = max(z, 0) + log(1 + e^-|z|), which cannot overflow.
        predicted = sigmoid(logit);
        const Real rest = log1p(exp(-fabs(logit)));
        cost = target * capped((logit < 0 ? -logit : 0) + rest) +
               (1 - target) * capped((logit > 0 ? logit : 0) + rest);
      } else if (kind == SOFTMAX) {
        predicted = exp(logit - peak) / powers;
        cost = target * capped(log(powers) - (logit - peak));
      } else if (kind == SQUARED) {
        predicted = logit;
        cost = (logit - target) * (logit - target) / 2;
      } else {
        predicted = exp(logit);
        cost = predicted - target * logit;
      }
      total += weight * cost;
      delta[row * outputs + j] = weight * (predicted - target);
    }
  }
  tally.add(total, losses);
}

// This step's row of the schedule.
struct Settings {
  Real rate, l2, shrink, epsilon;

  __device__ Settings(const Table<double>& schedule) {
    const double* const row = schedule.row();
    rate = row[0], l2 = row[1], shrink = row[2], epsilon = row[3];
  }
};

extern "C" __global__ void penalty(const Real* weights, Index count, Table<double> schedule, Tally tally,
                                   Table<double> losses) {
  double squares = 0;
  FOR_EACH(i, count) squares += weights[i] * weights[i];
  tally.add(squares * Settings(schedule).l2 / 2, losses);
}

// The flat parameters and their gradient. The first `weight_count` decay, and the biases after them do not.
struct Descent {
  Real* values;
  const Real* gradient;
  Index weight_count;
  Index size;

  // Adds change(i, g) to each parameter, where g is its gradient with the L2 term.
  template <class Change>
  __device__ void apply(const Settings& settings, Change change) const {
    FOR_EACH(i, size) {
      const bool decays = i < weight_count;
      const Real w = values[i], g = gradient[i] + (decays ? settings.l2 : 0) * w;
      values[i] = (decays ? settings.shrink : 1) * w + change(i, g);
    }
  }
};

extern "C" __global__ void sgd_step(Descent descent, Real* velocity, double momentum, Index nesterov,
                                    Table<double> schedule) {
  const Settings settings(schedule);
  descent.apply(settings, [&](Index i, Real g) {
    const Real plain = -settings.rate * g;
    if (!velocity) return plain;
    const Real v = velocity[i] = Real(momentum) * velocity[i] + plain;
    return nesterov ? Real(momentum) * v + plain : v;
  });
}

extern "C" __global__ void adam_step(Descent descent, Real* mean, Real* square, double beta1, double beta2,
                                     Table<double> schedule) {
  const Settings settings(schedule);
  descent.apply(settings, [&](Index i, Real g) {
    const Real m = mean[i] + Real(1 - beta1) * (g - mean[i]);
    const Real v = square[i] + Real(1 - beta2) * (g * g - square[i]);
    mean[i] = m, square[i] = v;
    return -settings.rate * m / (sqrt(v) + settings.epsilon);
  });
}

extern "C" __global__ void advance(Index* step) { ++*step; }
