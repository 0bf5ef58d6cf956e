#include "formats/wav.h"

#include <errno.h>
#include <string.h>

#include "support/files.h"
#include "support/scratch.h"

// Where the fields lie in the start of the file, and in its chunks.
enum {
    RIFF_SIZE = 4,
    RIFF_KIND = 8,
    RIFF_END = 12,

    FORMAT_TAG = 0,
    FORMAT_CHANNELS = 2,
    FORMAT_RATE = 4,
    FORMAT_BLOCK_SIZE = 12,
    FORMAT_REAL_TAG = 24, // An extensible header's GUID starts with the tag.
    FORMAT_END = 40,

    LONG_DATA_SIZE = 8, // In the "ds64" chunk of an RF64 file.
};

enum {
    TAG_INTEGERS = 1,
    TAG_FLOATS = 3,
    TAG_EXTENSIBLE = 0xfffe,
    MOST_CHANNELS = 64,
};

static const char *explain_end(FILE *stream, const char *problem)
{
    return ferror(stream) ? strerror(errno) : problem;
}

static const char *check_start(bytes start)
{
    static const struct {
        const char *signature, *name;
    } others[] = {
        {"fLaC", "FLAC"}, {"OggS", "Ogg"},  {"ID3", "MP3"},
        {"FORM", "AIFF"}, {"NIST", "NIST"}, {"RIFX", "big-endian"},
    };
    if (start.size == RIFF_END && memcmp(start.data + RIFF_KIND, "WAVE", 4) == 0 &&
        (memcmp(start.data, "RIFF", 4) == 0 || memcmp(start.data, "RF64", 4) == 0))
        return NULL;
    const char *found = start.size ? "of another kind" : "empty";
    for (size_t i = 0; start.size == RIFF_END && i < COUNT_OF(others); i++) {
        if (memcmp(start.data, others[i].signature, strlen(others[i].signature)) == 0)
            found = others[i].name;
    }
    return format("expected a WAV file, but it is %s", found);
}

static const char *parse_format(bytes chunk, wav_reader *reader)
{
    uint32_t tag = read_little_endian(chunk, FORMAT_TAG, 2);
    if (tag == TAG_EXTENSIBLE)
        tag = read_little_endian(chunk, FORMAT_REAL_TAG, 2);
    if (tag != TAG_INTEGERS && tag != TAG_FLOATS)
        return format("the sound is compressed (its format is %#x): convert it to PCM", tag);
    uint32_t block_size = read_little_endian(chunk, FORMAT_BLOCK_SIZE, 2);
    reader->channels = read_little_endian(chunk, FORMAT_CHANNELS, 2);
    reader->rate = read_little_endian(chunk, FORMAT_RATE, 4);
    reader->is_float = tag == TAG_FLOATS;
    if (!reader->channels || reader->channels > MOST_CHANNELS)
        return format("expected 1 to %d channels, but the sound has %u", MOST_CHANNELS,
                      reader->channels);
    uint32_t size = reader->sample_size = block_size / reader->channels;
    bool is_known = reader->is_float ? size == 4 || size == 8 : size >= 1 && size <= 4;
    return is_known && reader->rate && block_size % reader->channels == 0
               ? NULL
               : "the header's format is damaged";
}

// Programs that cannot go back to fill in the size leave the largest that they dare, which is about
// 2 or 4 GiB. A recorder that was stopped leaves 0, and so does the size of the whole file.
static bool is_real_size(uint64_t size, uint64_t file_size, uint64_t position)
{
    const uint64_t margin = 1 << 16;
    return size ? (size + margin) % (1U << 31) > margin || size < margin : file_size > position;
}

static bool skip(FILE *stream, uint64_t count)
{
    while (count > 0 && getc(stream) != EOF)
        count--;
    return !count;
}

const char *wav_open(FILE *stream, wav_reader *out_reader)
{
    *out_reader = (wav_reader){stream};
    uint8_t buffer[FORMAT_END];
    bytes start = {buffer, fread(buffer, 1, RIFF_END, stream)};
    const char *problem = check_start(start);
    if (problem)
        return explain_end(stream, problem);
    uint64_t file_size = read_little_endian(start, RIFF_SIZE, 4), long_size = 0;

    struct {
        char name[4];
        uint32_t size;
    } head;
    for (uint64_t position = RIFF_END; fread(&head, sizeof head, 1, stream);) {
        position += sizeof head;
        if (memcmp(head.name, "data", 4) == 0) {
            out_reader->has_length = long_size || is_real_size(head.size, file_size, position);
            out_reader->left = long_size ? long_size : head.size;
            return out_reader->rate ? NULL : "the samples come before their format";
        }
        uint64_t padded = (uint64_t)head.size + head.size % 2;
        bytes chunk = {buffer, padded < sizeof buffer ? (size_t)padded : sizeof buffer};
        if (fread(buffer, 1, chunk.size, stream) < chunk.size || !skip(stream, padded - chunk.size))
            break;
        position += padded;
        if (memcmp(head.name, "fmt ", 4) == 0 && (problem = parse_format(chunk, out_reader)))
            return problem;
        if (memcmp(head.name, "ds64", 4) == 0)
            long_size = read_little_endian(chunk, LONG_DATA_SIZE, 4) |
                        (uint64_t)read_little_endian(chunk, LONG_DATA_SIZE + 4, 4) << 32;
    }
    return explain_end(stream, "the file ends before its samples");
}

// An integer of any width is put at the top of 32 bits. Only those of one byte are unsigned.
static float decode_sample(const wav_reader *reader, const uint8_t *stored)
{
    union {
        uint8_t bytes[8];
        int32_t integer;
        float narrow;
        double wide;
    } sample = {0};
    uint32_t size = reader->sample_size;
    memcpy(sample.bytes + (reader->is_float ? 0 : 4 - size), stored, size);
    if (reader->is_float)
        return size == 4 ? sample.narrow : (float)sample.wide;
    sample.bytes[3] ^= size == 1 ? 0x80 : 0;
    return (float)sample.integer * 0x1p-31F;
}

const char *wav_read(wav_reader *reader, float *samples, size_t count, size_t *out_count)
{
    uint8_t block[MOST_CHANNELS * sizeof(double)];
    size_t size = (size_t)reader->channels * reader->sample_size;
    for (*out_count = 0; *out_count < count; ++*out_count) {
        if (reader->has_length && reader->left < size)
            break;
        if (!fread(block, size, 1, reader->stream))
            return explain_end(reader->stream,
                               reader->has_length ? "the file ends before its last sample" : NULL);
        reader->left -= reader->has_length ? size : 0;
        for (const uint8_t *stored = block; stored < block + size; stored += reader->sample_size)
            *samples++ = decode_sample(reader, stored);
    }
    return NULL;
}
