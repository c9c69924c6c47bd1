// The loss of one row: its value, its derivatives and its probability.
#pragma once

#include "common.cuh"

constexpr float MARGIN_LIMIT = 110, MAX_WEIGHT = 1e18f;

// ln(1 + x) / x, for x from 0 to 1. ln(1 + x) = 2 atanh(s), and s is at most 1/3.
__device__ inline float log_1p_over(float x) {
    float half = __fdividef(1, 2 + x), s = x * half, z = s * s;
    float rest = 1.f / 7 + z * (1.f / 9 + z * (1.f / 11 + z * (1.f / 13)));
    return 2 * half * (1 + z * (1.f / 3 + z * (1.f / 5 + z * rest)));
}

// The parts of sigmoid(size) and sigmoid(-size). None comes from a difference, so both tails keep their accuracy.
struct Tails {
    float size, e, log_over_e, log;

    __device__ explicit Tails(float margin) : size(fminf(fabsf(margin), MARGIN_LIMIT)), e(__expf(-size)) {
        log_over_e = log_1p_over(e);
        log = e * log_over_e;
    }
};

__device__ inline float gamma_of(const LossArgs& loss, bool positive) { return positive ? loss.gamma : loss.gamma_negative; }

// One class's pull and hessian. `agrees` says whether the margin is on that class's side.
__device__ inline float2 term(const LossArgs& loss, const Tails& tails, float gamma, bool agrees) {
    float big = __fdividef(1, 1 + tails.e), small = tails.e * big;
    float ln_big = -tails.log, ln_small = -tails.size - tails.log;
    float t = agrees ? big : small, q = agrees ? small : big;
    float ln_t = agrees ? ln_big : ln_small, power = __expf(gamma * (agrees ? ln_small : ln_big));
    float pull = power * (q - gamma * t * ln_t);
    float exact = t * power * (gamma * ln_t * (q - gamma * t) + (2 * gamma + 1) * q);
    return {pull, loss.exact ? exact : fmaxf(exact, pull * t)};
}

// Rounds off `SPARE_BITS`.
__device__ inline float shorten(float value) { return __uint_as_float((__float_as_uint(value) + 8) & ~15u); }

__device__ inline float2 derivatives(const LossArgs& loss, float margin, float label, float weight) {
    Tails tails(margin);
    bool positive = label > 0;
    float share = positive ? loss.alpha * label : 1;
    float2 own = term(loss, tails, gamma_of(loss, positive), positive == (margin >= 0));
    float grad = (positive ? -share : share) * own.x, hess = share * own.y;
    // Only a soft label pays for the second term.
    if (positive && label < 1) {
        float2 other = term(loss, tails, loss.gamma_negative, margin < 0);
        grad += (1 - label) * other.x;
        hess += (1 - label) * other.y;
    }
    return {shorten(grad) * weight, shorten(hess) * weight};
}

__device__ inline float value(const LossArgs& loss, float margin, float label, float weight) {
    Tails tails(margin);
    float agreeing = __expf(-gamma_of(loss, margin >= 0) * (tails.size + tails.log)) * tails.log;
    float missing = __expf(-gamma_of(loss, margin < 0) * tails.log) * (fminf(fabsf(margin), F32_MAX) + tails.log);
    float up = weight * loss.alpha * label, down = weight * (1 - label);
    return fminf(margin >= 0 ? up * agreeing + down * missing : up * missing + down * agreeing, F32_MAX);
}

__device__ inline float probability(const LossArgs& loss, float margin) {
    Tails tails(margin);
    // The ratio of the two classes' pulls: that of the class that the margin favours, over the other's.
    float favoured = gamma_of(loss, margin >= 0), other = gamma_of(loss, margin < 0);
    float power = fminf((other - favoured) * tails.log - (favoured + 1) * tails.size, 75);
    float odds = __expf(power) * (1 + favoured * tails.log_over_e) / (1 + other * tails.e * (tails.size + tails.log));
    return (margin >= 0 ? 1 : odds) / (1 + odds);
}
