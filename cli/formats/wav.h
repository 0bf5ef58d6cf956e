// WAV files, which are read from start to end so that they may come through a pipe. Every call that
// can fail returns the problem as text, or NULL.
#ifndef CLI_FORMATS_WAV_H
#define CLI_FORMATS_WAV_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

typedef struct wav_reader {
    FILE *stream;
    uint32_t rate, channels;
    uint32_t sample_size; // The bytes of one channel's sample.
    bool is_float;
    bool has_length; // A program that writes to a pipe cannot say how much will follow.
    uint64_t left;   // The bytes of sound that are still to come, if it has a length.
} wav_reader;

// Reads the header, and leaves the stream at the first sample.
const char *wav_open(FILE *stream, wav_reader *out_reader);

// Reads up to `count` samples of every channel, interleaved, on a scale of -1 to 1. It gives fewer
// only at the end of the sound.
const char *wav_read(wav_reader *reader, float *samples, size_t count, size_t *out_count);

#endif
