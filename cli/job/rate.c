#include "job/rate.h"

#include <stdlib.h>
#include <string.h>

#include "support/console.h"
#include "support/tensors.h"

bool is_rate_input(const rp_port *port)
{
    static const char *const names[] = {"sr", "sample_rate", "sampling_rate"};
    size_t count;
    bool is_named = false;
    for (size_t i = 0; i < COUNT_OF(names); i++)
        is_named |= strcmp(port->alias ? port->alias : port->name, names[i]) == 0;
    return is_named && count_elements(port->rank, port->shape, &count) && count == 1;
}

static const char *compare_rates(uint32_t rate, double wanted, const char *source)
{
    if (!(wanted > 0) || wanted == rate)
        return NULL;
    return format("the sound has %u samples a second, but %s %g: resample it, as with "
                  "`ffmpeg -i IN -ar %g OUT.wav`",
                  rate, source, wanted, wanted);
}

static double first_value(const rp_tensor *tensor)
{
    rp_tensor *doubles = as_doubles(tensor);
    double value = rp_tensor_element_count(doubles) ? *(double *)rp_tensor_data(doubles) : 0;
    rp_tensor_release(doubles);
    return value;
}

static void feed_rate(job *work, size_t input, const rp_port *port)
{
    rp_tensor *number;
    int64_t ones[RP_MAX_RANK] = {1, 1, 1, 1, 1, 1, 1, 1};
    check(rp_tensor_create(RP_FLOAT64, port->rank, ones, &number));
    *(double *)rp_tensor_data(number) = work->sample_rate;
    rp_tensor_release(work->inputs[input]);
    check(rp_tensor_convert(number, port->dtype, &work->inputs[input]));
    rp_tensor_release(number);
    work->feeds_rate = true;
}

const char *job_settle_rate(job *work)
{
    if (!work->sample_rate)
        return NULL;
    const rp_model_entry *stated = rp_model_find_property(work->model, "sample_rate");
    const char *problem = compare_rates(work->sample_rate, stated ? strtod(stated->data, NULL) : 0,
                                        "the model's metadata asks for");
    const rp_port *port;
    for (size_t i = 0; !problem && (port = rp_model_get_input(work->model, i)); i++) {
        if (!is_rate_input(port))
            continue;
        if (!work->inputs[i] || work->feeds_rate)
            feed_rate(work, i, port);
        problem = compare_rates(work->sample_rate, first_value(work->inputs[i]),
                                format("the input '%s' is", port->name));
    }
    return problem;
}
