// A stream gives one input a new value for each run: raw frames with --frames, or the parts of a
// WAV file with --chunk. It takes the same memory however long it is. A failure ends the program.
#ifndef CLI_JOB_STREAM_H
#define CLI_JOB_STREAM_H

#include "formats/sound.h"
#include "formats/wav.h"
#include "job/job.h"

typedef struct stream {
    const char *name; // For messages.
    FILE *file;
    size_t input;
    uint64_t count; // The frames or chunks that have been read.

    wav_reader sound; // Its rate is 0 in a stream of frames, which has none of what follows.
    sound_layout layout;
    float *samples;      // The overlap, and then a chunk.
    const char *problem; // Why the latest chunk was the last, if that is a fault.
} stream;

static inline bool is_streamed(const arguments *args)
{
    return args->frames.format || args->chunk;
}

// Opens the stream, reads any header, and then reads the job's other inputs.
stream stream_open(job *work);

// Makes the next frame or chunk the input's value. Returns false at the end.
bool stream_next(stream *source, job *work);

void stream_close(stream *source);

#endif
