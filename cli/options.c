#include "options.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "formats/encoding.h"
#include "support/scratch.h"

const char *set_flag(const char *text, void *field)
{
    (void)text;
    *(bool *)field = true;
    return NULL;
}

const char *parse_word(const char *text, void *field)
{
    *(const char **)field = text;
    return *text ? NULL : "a value";
}

const char *append_word(const char *text, void *field)
{
    add_word(field, text);
    return *text ? NULL : "a value";
}

const char *append_words(const char *text, void *field)
{
    for (char *rest = format("%s", text), *word; (word = strsep(&rest, ","));) {
        word += strspn(word, " ");
        for (char *end = strchr(word, '\0'); end > word && end[-1] == ' ';)
            *--end = '\0';
        if (append_word(word, field))
            return "values with commas between";
    }
    return NULL;
}

const char *parse_count(const char *text, void *field)
{
    char *end;
    errno = 0;
    long long count = strtoll(text, &end, 10);
    *(uint32_t *)field = (uint32_t)count;
    return end == text || *end || errno || count < 0 || count > INT32_MAX ? "a whole number" : NULL;
}

const char *parse_positive(const char *text, void *field)
{
    return parse_count(text, field) || !*(uint32_t *)field ? "a whole number from 1 up" : NULL;
}

const char *precision_name(rp_precision precision)
{
    return precision == RP_PRECISION_FP16 ? "fp16" : "fp32";
}

static const char *parse_precision(const char *text, void *field)
{
    for (rp_precision each = RP_PRECISION_FP32; each <= RP_PRECISION_FP16; each++) {
        if (strcasecmp(text, precision_name(each)) == 0) {
            *(rp_precision *)field = each;
            return NULL;
        }
    }
    return "fp32 or fp16";
}

static const char *parse_numbers(const char *text, void *field)
{
    number_list *list = field;
    for (list->count = 0; list->count < MAX_CHANNELS;) {
        char *end;
        double value = strtod(text, &end);
        list->values[list->count++] = value;
        if (end == text || !isfinite(value) || (*end && *end != ','))
            break;
        if (!*end)
            return NULL;
        text = end + 1;
    }
    return "one number, or one for each channel with commas between";
}

static const char *parse_divisors(const char *text, void *field)
{
    const char *expected = parse_numbers(text, field);
    const number_list *list = field;
    for (size_t i = 0; !expected && i < list->count; i++)
        expected = list->values[i] == 0 ? "numbers other than zero" : NULL;
    return expected;
}

static const char *parse_range(const char *text, void *field)
{
    const number_list *list = field;
    bool valid = !parse_numbers(text, field) && list->count == 2;
    return valid && list->values[0] != list->values[1] ? NULL : "two numbers, such as 0,255";
}

const char *parse_non_negative(const char *text, void *field)
{
    const number_list *list = field;
    bool valid = !parse_numbers(text, field) && list->count == 1;
    return valid && list->values[0] >= 0 ? NULL : "a number from 0 up";
}

static const char *parse_seconds(const char *text, void *field)
{
    number_list list = {0};
    bool valid = !parse_numbers(text, &list) && list.count == 1 && list.values[0] > 0;
    *(double *)field = list.values[0];
    return valid ? NULL : "seconds, above 0";
}

static const char *parse_bytes(const char *text, void *field)
{
    static const char *const units[] = {"", "K", "M", "G", "T"};
    char *unit;
    double size = strtod(text, &unit);
    for (size_t i = 0; i < COUNT_OF(units); i++, size *= 1024) {
        if (strcasecmp(unit, units[i]) == 0 && size >= 1 && size < 0x1p63) {
            *(uint64_t *)field = (uint64_t)size;
            return NULL;
        }
    }
    return "a size, such as 512M or 1.5G";
}

static const char *parse_crop(const char *text, void *field)
{
    const number_list *box = field;
    bool valid = !parse_numbers(text, field) && box->count == 4;
    return valid && box->values[0] < box->values[2] && box->values[1] < box->values[3]
               ? NULL
               : "a box's left, top, right and bottom, such as 280,0,1000,720,";
}

// Stores the place of `text` among `choices`, which have bars between, times `unit`. The field is
// an int or an enum.
static const char *choose(const char *text, const char *choices, int unit, void *field)
{
    word_list names = {0};
    for (char *rest = format("%s", choices), *name; (name = strsep(&rest, "|"));) {
        if (*name && strcasecmp(text, name) == 0) {
            int value = (int)names.count * unit;
            memcpy(field, &value, sizeof value);
            return NULL;
        }
        add_word(&names, name);
    }
    return format("one of %s", choices + (*choices == '|'));
}

#define FITS "stretch|letterbox|crop"
#define TURNS "0|90|180|270"
#define COLOUR_SPACES "bt601|bt709"
#define COLOUR_RANGES "video|full"

static const char *parse_fit(const char *text, void *field)
{
    return choose(text, FITS, 1, field);
}

static const char *parse_turn(const char *text, void *field)
{
    return choose(text, TURNS, 90, field);
}

static const char *parse_colour_space(const char *text, void *field)
{
    return choose(text, COLOUR_SPACES, 1, field);
}

static const char *parse_colour_range(const char *text, void *field)
{
    return choose(text, "|" COLOUR_RANGES, 1, field); // RP_RANGE_USUAL has no name.
}

static const char *parse_frames(const char *text, void *field)
{
    static const char *const ffmpeg_names[] = {
        [RP_FRAME_I420] = "yuv420p", [RP_FRAME_YUYV] = "yuyv422", [RP_FRAME_GREY] = "gray",
        [RP_FRAME_RGB] = "rgb24",    [RP_FRAME_BGR] = "bgr24",    [RP_FRAME_RGBA16] = "rgba64le",
    };
    frame_size *frames = field;
    *frames = (frame_size){0};
    char *height = format("%s", text), *name = strsep(&height, ":"), *width = strsep(&height, "xX");
    word_list names = {0};
    for (size_t each = RP_FRAME_NV12; rp_frame_format_name(each); each++) {
        const char *other = each < COUNT_OF(ffmpeg_names) ? ffmpeg_names[each] : NULL;
        add_word(&names, rp_frame_format_name(each));
        if (!strcasecmp(name, rp_frame_format_name(each)) || (other && !strcasecmp(name, other)))
            frames->format = (rp_frame_format)each;
    }
    if (frames->format && height && !parse_positive(width, &frames->width) &&
        !parse_positive(height, &frames->height))
        return NULL;
    return format("a format (%s) and a size, as in nv12:1280x720,", join(&names, ", "));
}

const char *parse_encoding(const char *text, void *field)
{
    char *unused;
    bool valid = !parse_word(text, field) && !decode_text((bytes){0}, text, &unused);
    return valid ? NULL : "an encoding that this system has, such as latin1,";
}

const option_entry shared_options[] = {
    {"input", 'i', FOR_MODELS, "[NAME=]FILE", append_word, FIELD(inputs),
     "an input. Those without a name go in the model's order.\n"
     "Numbers may stand for the file: -i rate=16000\n"
     "A dash stands for standard input: -i -"},
    {"output", 'o', FOR_RUN, "[NAME=]FILE", append_word, FIELD(outputs),
     "save an output. {} stands for the input's name: -o out/{}.png"},
    {"shape", 0, FOR_MODELS, "[NAME=]1x3x8x8", append_word, FIELD(shapes),
     "settle an input's open dimensions"},
    {"state", 0, FOR_RUN | FOR_BENCH, "INPUT=OUTPUT", append_word, FIELD(states),
     "feed an output to an input in the next run. It starts as\n"
     "-i gives it, or else as zeros. 'cache' pairs all of a\n"
     "decoder's past and present keys and values"},
    {"encoding", 0, FOR_MODELS, "NAME", parse_encoding, FIELD(settings.encoding),
     "of text files with no byte-order mark (default UTF-8)"},
    {"device", 'd', FOR_MODELS, "LIST", parse_word, FIELD(device),
     "auto (default), cpu, reference, vulkan or opencl, with :N\n"
     "for an index. With commas, in order of preference"},
    {"as", 0, FOR_MODELS, "BOARD", parse_word, FIELD(device_profile),
     "keep to the limits of a board's GPU, such as rpi4 or\n"
     "mali-g52. 'inspect' then needs no GPU at all"},
    {"allow-denied", 0, FOR_MODELS | FOR_DOCTOR, NULL, set_flag, FIELD(allow_denied),
     "use a GPU that is on the deny list"},
    {"precision", 0, FOR_MODELS, "fp32|fp16", parse_precision, FIELD(precision),
     "fp16 allows half storage and operands (default fp32)"},
    {"threads", 0, FOR_MODELS, "N", parse_count, FIELD(threads),
     "CPU threads (default: one for each core)"},
    {"cores", 0, FOR_MODELS, "WHICH", parse_word, FIELD(cores),
     "big, little, all, or a list such as 4-7 (default big)"},
    {"signature", 0, FOR_MODELS, "NAME", parse_word, FIELD(signature),
     "which of a TFLite file's to use (default serving_default)"},
    {"data-folder", 0, FOR_MODELS, "FOLDER", parse_word, FIELD(data_folder),
     "where external data lies (default: beside the model)"},
    {"data-root", 0, FOR_MODELS, "FOLDER", parse_word, FIELD(data_root),
     "let external data lie anywhere under this folder too"},
    {"map-files", 0, FOR_MODELS, NULL, set_flag, FIELD(map_files),
     "save memory by mapping the model, which must not change"},
    {"timeout", 0, FOR_MODELS, "SECONDS", parse_seconds, FIELD(timeout),
     "fail if one run, with its planning, takes longer"},
    {"memory-limit", 0, FOR_MODELS, "SIZE", parse_bytes, FIELD(memory_limit),
     "refuse a model that needs more, such as 512M (default: all)"},
    {"node-limit", 0, FOR_MODELS, "N", parse_positive, FIELD(node_limit),
     "refuse more nodes, or more trips of loops (default 1000000)"},
    {"nesting-limit", 0, FOR_MODELS, "N", parse_positive, FIELD(nesting_limit),
     "refuse deeper branches, loops and functions (default 48)"},
    {"tuning-file", 0, FOR_MODELS, "FILE", parse_word, FIELD(tuning_file),
     "where 'tune' keeps its results (default: the user's cache)"},
    {"tuning-seconds", 0, FOR_TUNE, "SECONDS", parse_seconds, FIELD(tuning_seconds),
     "start no more layers after this time (default 120)"},
    {"timeout", 0, FOR_DOCTOR, "SECONDS", parse_seconds, FIELD(timeout),
     "a step that takes longer counts as hung (default 20)"},
    {"against", 0, FOR_COMPARE, "LIST", parse_word, FIELD(against),
     "the device to trust (default reference)"},
    {"against-precision", 0, FOR_COMPARE, "fp32|fp16", parse_precision, FIELD(against_precision),
     "the precision to trust (default fp32)"},
    {"tolerance", 0, FOR_COMPARE, "X", parse_non_negative, FIELD(tolerance),
     "the relative L2 error allowed (default 5e-4, fp16: 2e-2)"},
    {"save", 0, FOR_COMPARE, "FILE", parse_word, FIELD(save),
     "save the first wrong layer and its inputs as a small model,\n"
     "in the model's own format: FILE ends in .onnx, .tflite or .armnn"},
    {"layers", 0, FOR_INSPECT, NULL, set_flag, FIELD(layers), "list every layer, with its kernel"},
    {"layers", 0, FOR_COMPARE, NULL, set_flag, FIELD(layers), "list the error at every node"},
    {"weights", 0, FOR_INSPECT, NULL, set_flag, FIELD(weights),
     "list every weight, by the name that training uses"},
    {"dot", 0, FOR_INSPECT, NULL, set_flag, FIELD(dot), "print the graph for Graphviz instead"},
    {"runs", 0, FOR_BENCH, "N", parse_positive, FIELD(runs),
     "how many runs to time (default: two seconds' worth)"},
    {"prompt", 0, FOR_BENCH, "N", parse_positive, FIELD(prompt),
     "the tokens of a decoder's prompt (default 64)"},
    {"tokens", 0, FOR_BENCH, "N", parse_positive, FIELD(tokens),
     "how many tokens to time after that prompt (default 64)"},
    {"profile", 0, FOR_BENCH, NULL, set_flag, FIELD(profile), "time each layer too"},
    {"trace", 0, FOR_BENCH, "FILE", parse_word, FIELD(trace),
     "save the layers' times for Perfetto"},
    {"mean", 0, FOR_MODELS, "M[,M,M]", parse_numbers, FIELD(settings.mean),
     "a pixel of 0..255 becomes (pixel - M) / S. The default is\n"
     "in the model's metadata, or else 0, or 128 for int8"},
    {"std", 0, FOR_MODELS, "S[,S,S]", parse_divisors, FIELD(settings.std),
     "see --mean. The default is in the model's metadata, or\n"
     "else 255, or 1 for integers"},
    {"bgr", 0, FOR_MODELS, NULL, set_flag, FIELD(settings.bgr),
     "the model's channels are blue, green, red"},
    {"fit", 0, FOR_MODELS, FITS, parse_fit, FIELD(settings.fit),
     "how a picture of other proportions fills the input\n(default stretch)"},
    {"padding", 0, FOR_MODELS, "P[,P,P]", parse_numbers, FIELD(settings.padding),
     "the pixel of 0..255 around a letterbox (default 0)"},
    {"crop", 0, FOR_MODELS, "L,T,R,B", parse_crop, FIELD(settings.crop),
     "use only this box of a picture or frame"},
    {"turn", 0, FOR_MODELS, TURNS, parse_turn, FIELD(settings.turn),
     "turn it clockwise by so many degrees, after the crop"},
    {"mirror", 0, FOR_MODELS, NULL, set_flag, FIELD(settings.mirror),
     "swap its left and right, after the turn"},
    {"frames", 0, FOR_FRAMES, "FORMAT:WxH", parse_frames, FIELD(frames),
     "the input is raw video, such as nv12:1280x720. The formats:\n"
     "nv12, nv21, i420, yuyv, grey, rgb, bgr, rgba, bgra, rgba16"},
    {"stride", 0, FOR_FRAMES, "BYTES", parse_positive, FIELD(stride),
     "from one row of a frame to the next (default: no gap)"},
    {"colour-space", 0, FOR_FRAMES, COLOUR_SPACES, parse_colour_space, FIELD(colour_space),
     "of YUV frames (default bt601)"},
    {"colour-range", 0, FOR_FRAMES, COLOUR_RANGES, parse_colour_range, FIELD(colour_range),
     "of frames (default: video for YUV, and otherwise full)"},
    {"antialias", 0, FOR_FRAMES, NULL, set_flag, FIELD(antialias),
     "shrink frames with the wider filter that pictures get"},
    {"chunk", 0, FOR_RUN, "N", parse_positive, FIELD(chunk), "run a WAV file N samples at a time"},
    {"overlap", 0, FOR_RUN, "N", parse_count, FIELD(overlap),
     "put the N samples that came before in front of each chunk"},
    {"output-range", 0, FOR_RUN, "LOW,HIGH", parse_range, FIELD(settings.output_range),
     "black and white in a saved picture (default 0,1 for floats)"},
    {"labels", 0, FOR_RUN, "FILE", parse_word, FIELD(labels),
     "class names, one on each line (default: the model's own)"},
    {"top", 0, FOR_RUN, "N", parse_positive, FIELD(top),
     "print the N best classes (default 5 with labels)"},
    {"json", 0, FOR_ALL, NULL, set_flag, FIELD(json), "print the results as JSON"},
    {"verbose", 'v', FOR_ALL, NULL, set_flag, FIELD(verbose), "print the library's whole log"},
    {"help", 'h', FOR_ALL, NULL, set_flag, FIELD(help), "print this help"},
    {0},
};
