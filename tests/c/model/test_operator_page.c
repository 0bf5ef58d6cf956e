// docs/operators.md is made from the importers' tables. With --write, this program rewrites it.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "model/armnn/layers.h"
#include "model/onnx/operators.h"
#include "model/tflite/operators.h"
#include "support/testing.h"

static const char page_path[] = RP_SOURCE_FOLDER "/docs/operators.md";

static void print_onnx_family(FILE *page, const rp_onnx_family *family)
{
    fprintf(page, "| %s |", family->title);
    for (const rp_onnx_operator *op = family->operators; op->name; op++) {
        fprintf(page, "%s %s", op == family->operators ? "" : ",", op->name);
        if (op->since_opset > 1)
            fprintf(page, " (%d)", op->since_opset);
    }
    fputs(" |\n", page);
}

static void print_onnx(FILE *page)
{
    fprintf(page,
            "## ONNX\n\nUp to opset %d. A number is the first opset in which Redpoll accepts the "
            "operator.\n[ONNX models](onnx.md) covers types, control flow, quantisation and custom "
            "operators.\n\n| Family | Operators |\n|---|---|\n",
            RP_ONNX_NEWEST_OPSET);
    for (const rp_onnx_family *family = rp_onnx_families; family->title; family++)
        print_onnx_family(page, family);

    fputs("\n| Operator | Note |\n|---|---|\n", page);
    for (const rp_onnx_family *family = rp_onnx_families; family->title; family++) {
        for (const rp_onnx_operator *op = family->operators; op->name; op++) {
            if (op->note)
                fprintf(page, "| %s | %s |\n", op->name, op->note);
        }
    }
    fputs("\n| Refused by name | Why |\n|---|---|\n", page);
    for (const rp_onnx_refusal *refusal = rp_onnx_refusals; refusal->prefix; refusal++)
        fprintf(page, "| `%s*` | %s |\n", refusal->prefix, refusal->reason);
}

static void print_tflite_refusal(FILE *page, const rp_tflite_refusal *refusal)
{
    const char *name, *separator = "| ";
    for (int code = 0; (name = rp_tflite_builtin_name(code)); code++) {
        if (!rp_tflite_find_operator(name) && rp_tflite_find_refusal(name) == refusal) {
            fprintf(page, "%s%s", separator, name);
            separator = ", ";
        }
    }
    if (*separator == '|')
        fprintf(page, "| `%s*`", refusal->prefix);
    fprintf(page, " | %s |\n", refusal->reason);
}

static void print_tflite(FILE *page)
{
    fputs("\n## TFLite\n\n[TFLite models](tflite.md) covers types and quantisation.\n\n"
          "| Family | Operators |\n|---|---|\n",
          page);
    for (const rp_tflite_family *family = rp_tflite_families; family->title; family++) {
        fprintf(page, "| %s |", family->title);
        for (const rp_tflite_operator *op = family->operators; op->name; op++)
            fprintf(page, "%s %s", op == family->operators ? "" : ",", op->name);
        fputs(" |\n", page);
    }

    fputs("\n| Refused | Why, and what to do |\n|---|---|\n", page);
    const rp_tflite_refusal *refusal = rp_tflite_refusals;
    do
        print_tflite_refusal(page, refusal);
    while (*refusal++->prefix);
}

static void print_armnn(FILE *page)
{
    fputs("\n## Arm NN\n\n[Arm NN files](armnn-files.md) covers versions, quantisation and the "
          "options "
          "that are refused.\n\n| Family | Layers |\n|---|---|\n",
          page);
    for (const rp_armnn_family *family = rp_armnn_families; family->title; family++) {
        fprintf(page, "| %s |", family->title);
        for (const rp_armnn_kind *kind = family->kinds; kind->name; kind++) {
            if (!kind->refusal)
                fprintf(page, "%s %s", kind == family->kinds ? "" : ",", kind->name);
        }
        fputs(" |\n", page);
    }
    fputs("\n| Refused | Why |\n|---|---|\n", page);
    for (const rp_armnn_family *family = rp_armnn_families; family->title; family++) {
        for (const rp_armnn_kind *kind = family->kinds; kind->name; kind++) {
            if (kind->refusal)
                fprintf(page, "| %s | %s |\n", kind->name, kind->refusal);
        }
    }
}

// The caller frees the text.
static char *make_page(size_t *out_size)
{
    char *text = NULL;
    FILE *page = open_memstream(&text, out_size);
    fputs("# Operators\n\nTo list a model's operators, and any that Redpoll lacks:\n\n"
          "```sh\nredpoll inspect model.onnx\n```\n\nThe tables below show what is supported. "
          "`build/tests/c/test_operator_page --write` generates\nthem from the importers.\n\n",
          page);
    print_onnx(page);
    print_tflite(page);
    print_armnn(page);
    fclose(page);
    return text;
}

static void test_the_page_matches_the_tables(void **state)
{
    (void)state;
    size_t size;
    char *text = make_page(&size);
    rp_file_contents file;
    assert_ok(rp_file_read(page_path, &file));
    bool matches = file.size == size && memcmp(file.data, text, size) == 0;
    rp_file_free(&file);
    free(text);
    if (!matches)
        fail_msg("%s is out of date: run this program with --write", page_path);
}

static void test_no_onnx_operator_has_two_rows(void **state)
{
    (void)state;
    for (const rp_onnx_family *family = rp_onnx_families; family->title; family++) {
        for (const rp_onnx_operator *op = family->operators; op->name; op++)
            assert_ptr_equal(rp_onnx_find_operator(op->name), op);
    }
}

int main(int argc, char **argv)
{
    if (argc == 2 && strcmp(argv[1], "--write") == 0) {
        size_t size;
        char *text = make_page(&size);
        rp_status status = rp_file_replace(page_path, text, size);
        free(text);
        return status != RP_OK;
    }
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_the_page_matches_the_tables),
        cmocka_unit_test(test_no_onnx_operator_has_two_rows),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
