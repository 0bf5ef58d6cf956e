# Writes one of the library's own kernels as an rp_gpu_code, which takes under half of the room of
# an rp_kernel_code. RedpollEmbedKernel.cmake includes this, with the kernel's source in `text`.
# src/backend/gpu/kernels/code.h describes the form.

file(READ "${PRELUDE}" prelude)
file(WRITE "${STEM}.comp" "${prelude}${text}")
compile_glsl("${STEM}.comp" "${STEM}.words" -x -g0)
file(READ "${STEM}.words" units)
string(REGEX REPLACE "0x0000([0-7]...)" "0X\\1" units "${units}")
string(REGEX REPLACE "0x000(.)00(..)" "0X8\\1\\2" units "${units}")
string(REGEX REPLACE "0x(....)(....)" "0Xffff,0X\\1,0X\\2" units "${units}")

set(pieces "")
if(NOT GLSL_ONLY)
    string(HEX "${text}" bytes)
    string(REGEX REPLACE "(..)" "\\\\x\\1" bytes "${bytes}")
    set(line_directive "\\x23\\x6c\\x69\\x6e\\x65") # Each included file starts and ends with one.
    string(REPLACE "${line_directive}" "\",\n\"${line_directive}" bytes "${bytes}")
    set(pieces "\"${bytes}\",\n")
endif()

file(WRITE "${STEM}.c" "#include \"backend/gpu/kernels/code.h\"

#pragma GCC diagnostic ignored \"-Woverlength-strings\"

static const uint16_t units[] = {
${units}};

static const char *const pieces[] = {
${pieces}NULL};

const rp_gpu_code ${SYMBOL} = {\"${SYMBOL}\", units, sizeof units / sizeof *units, pieces};
")
