#include "model/frame/buffer.h"

#include <inttypes.h>

#include "base/error.h"
#include "base/numbers.h"
#include "graph/sample.h"

typedef struct pixel_format {
    const char *name;
    int pixel_size;    // The elements from one pixel to the next in the first plane.
    int components;    // Those of a pixel, not counting chroma.
    int chroma_planes; // The planes after the first.
    bool has_chroma;
    bool is_swapped; // Blue comes before red, or V before U.
    bool is_deep;    // The elements are uint16.
} pixel_format;

static const pixel_format formats[] = {
    [RP_FRAME_NV12] = {"nv12", 1, 1, 1, .has_chroma = true},
    [RP_FRAME_NV21] = {"nv21", 1, 1, 1, .has_chroma = true, .is_swapped = true},
    [RP_FRAME_I420] = {"i420", 1, 1, 2, .has_chroma = true},
    [RP_FRAME_YUYV] = {"yuyv", 2, 1, .has_chroma = true},
    [RP_FRAME_GREY] = {"grey", 1, 1},
    [RP_FRAME_RGB] = {"rgb", 3, 3},
    [RP_FRAME_BGR] = {"bgr", 3, 3, .is_swapped = true},
    [RP_FRAME_RGBA] = {"rgba", 4, 4},
    [RP_FRAME_BGRA] = {"bgra", 4, 4, .is_swapped = true},
    [RP_FRAME_RGBA16] = {"rgba16", 4, 4, .is_deep = true},
};

const char *rp_frame_format_name(rp_frame_format format)
{
    return (size_t)format < RP_COUNT_OF(formats) ? formats[format].name : NULL;
}

// A plane of the buffer, in bytes.
typedef struct plane {
    int64_t start, stride, rows, row_size;
} plane;

// The last row needs no gap after it.
static int64_t end_of(const plane *p)
{
    return p->start + (p->rows - 1) * p->stride + p->row_size;
}

static rp_status settle_stride(plane *p, uint32_t given, int64_t usual, const char *what)
{
    p->stride = given ? given : RP_MAX(usual, p->row_size);
    if (p->stride >= p->row_size)
        return RP_OK;
    return rp_fail(RP_ERROR_ARGUMENT,
                   "a row takes %" PRId64 " bytes, but the frame's %s is %" PRIu32, p->row_size,
                   what, given);
}

static rp_status place_planes(const rp_frame_options *options, const pixel_format *format,
                              plane planes[3])
{
    int64_t width = options->width, pairs = RP_DIV_UP(width, 2);
    bool has_shared_plane = format->has_chroma && !format->chroma_planes;
    planes[0] = (plane){.rows = options->height,
                        .row_size = (has_shared_plane ? 2 * pairs : width) * format->pixel_size *
                                    (format->is_deep ? 2 : 1)};
    RP_TRY(settle_stride(&planes[0], options->stride, 0, "stride"));
    if (format->is_deep && (options->stride | options->byte_size) % 2)
        return rp_fail(RP_ERROR_ARGUMENT, "samples of 16 bits need an even stride and size");

    for (int i = 1; i <= format->chroma_planes; i++) {
        const plane *before = &planes[i - 1];
        size_t given = options->plane_offsets[i - 1];
        planes[i] = (plane){
            .start = given ? (int64_t)RP_MIN(given, (size_t)INT32_MAX)
                           : before->start + before->rows * before->stride,
            .rows = RP_DIV_UP(planes[0].rows, 2),
            .row_size = 2 * pairs / format->chroma_planes,
        };
        RP_TRY(settle_stride(&planes[i], options->chroma_stride,
                             RP_DIV_UP(planes[0].stride, format->chroma_planes), "chroma stride"));
        if (planes[i].start < end_of(&planes[0]))
            return rp_fail(RP_ERROR_ARGUMENT,
                           "plane %d starts at byte %zu, but the first runs to byte %" PRId64,
                           i + 1, given, end_of(&planes[0]));
    }
    return RP_OK;
}

static rp_status settle_size(const rp_frame_options *options, const plane *planes, int count,
                             int64_t *out_size)
{
    int64_t least = 0, usual = 0;
    for (const plane *p = planes; p < planes + count; p++) {
        least = RP_MAX(least, end_of(p));
        usual = RP_MAX(usual, p->start + p->rows * p->stride);
    }
    if (usual > INT32_MAX || options->byte_size > INT32_MAX)
        return rp_fail(RP_ERROR_LIMIT, "a frame's buffer must be under 2 GiB");
    *out_size = options->byte_size ? (int64_t)options->byte_size : usual;
    if (*out_size >= least)
        return RP_OK;
    return rp_fail(RP_ERROR_ARGUMENT,
                   "the frame's planes take %" PRId64 " bytes, but its byte size is %zu", least,
                   options->byte_size);
}

static rp_view chroma_of(const pixel_format *format, const plane *planes, int64_t width)
{
    const plane *p = &planes[format->chroma_planes > 0];
    rp_view chroma = {.offset = p->start, .shape = RP_SHAPE(p->rows, RP_DIV_UP(width, 2), 2)};
    chroma.strides[0] = p->stride;
    chroma.strides[1] = p->row_size / chroma.shape.dims[1];
    chroma.strides[2] = format->chroma_planes == 2 ? planes[2].start - p->start : 1;
    if (!format->chroma_planes) { // U and V lie between the samples of Y.
        chroma.offset = 1;
        chroma.strides[2] = 2;
    }
    return format->is_swapped ? rp_view_slice(&chroma, 2, 1, 2, -1) : chroma;
}

rp_status rp_frame_describe_buffer(const rp_frame_options *options, rp_frame_buffer *out_buffer)
{
    if (!rp_frame_format_name(options->format))
        return rp_fail(RP_ERROR_ARGUMENT, "expected a frame format, got %d", (int)options->format);
    if (!options->width || options->width > RP_SAMPLE_FARTHEST || !options->height ||
        options->height > RP_SAMPLE_FARTHEST)
        return rp_fail(RP_ERROR_ARGUMENT, "a frame cannot have %" PRIu32 "x%" PRIu32 " pixels",
                       options->width, options->height);
    const pixel_format *format = &formats[options->format];
    plane planes[3] = {0};
    int64_t size = 0, element_size = format->is_deep ? 2 : 1;
    RP_TRY(place_planes(options, format, planes));
    RP_TRY(settle_size(options, planes, 1 + format->chroma_planes, &size));

    *out_buffer = (rp_frame_buffer){
        .format_name = format->name,
        .dtype = format->is_deep ? RP_UINT16 : RP_UINT8,
        .count = size / element_size,
        .pixels = {.shape = RP_SHAPE(options->height, options->width, format->components),
                   .strides = {planes[0].stride / element_size, format->pixel_size, 1}},
        .has_blue_first = format->is_swapped && !format->has_chroma,
    };
    if (format->has_chroma)
        out_buffer->chroma = chroma_of(format, planes, options->width);
    return RP_OK;
}

rp_status rp_frame_check_tensor(const rp_frame_buffer *buffer, const char *name, rp_dtype dtype,
                                const rp_shape *shape)
{
    // An array of the right size with other rows, such as a transposed one, is some other frame.
    int axis = 0;
    while (axis < shape->rank - 1 && shape->dims[axis] == 1)
        axis++;
    int64_t row = rp_shape_product(shape, axis + 1, shape->rank);
    bool has_rows =
        row == 1 || row == buffer->pixels.strides[0] || buffer->pixels.shape.dims[0] == 1;
    if (dtype == buffer->dtype && rp_shape_count(shape) == buffer->count && has_rows)
        return RP_OK;
    const int64_t *dims = buffer->pixels.shape.dims;
    return rp_fail(RP_ERROR_ARGUMENT,
                   "input '%s': a frame of %" PRId64 "x%" PRId64 " %s is %" PRId64
                   " of %s, in rows of %" PRId64 ", but got %s %s",
                   name, dims[1], dims[0], buffer->format_name, buffer->count,
                   rp_dtype_name(buffer->dtype), buffer->pixels.strides[0], rp_dtype_name(dtype),
                   rp_shape_text(shape).text);
}
