// The logistic function and tanh in 16-bit fixed point, rounded as LiteRT's integer LSTM rounds
// them.
#ifndef RP_MODEL_TFLITE_LOGISTIC_H
#define RP_MODEL_TFLITE_LOGISTIC_H

#include <stdint.h>

// x has `fraction_bits` bits after the point, from 9 to 15. The results have 15.
int16_t rp_fixed_logistic(int16_t x, int fraction_bits);
int16_t rp_fixed_tanh(int16_t x, int fraction_bits);

#endif
