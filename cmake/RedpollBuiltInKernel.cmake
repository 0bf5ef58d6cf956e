# Translates the C declarations that the library's own kernels share with the host into the kernel
# dialect, in which there are no typedefs or enums, and specialisation constants need numbers.
# RedpollEmbedKernel.cmake includes this. It rewrites `text`, the kernel with all its includes.
# src/backend/gpu/kernels/include/interface.h describes the declarations.

# Gives the members of a struct as a list of "type name", where a name may end in "[COUNT]".
function(parse_members body out_members)
    set(members "")
    foreach(declaration IN LISTS body)
        string(REGEX MATCHALL "[A-Za-z0-9_]+(\\[[^]]*\\])?" names "${declaration}")
        list(POP_FRONT names type)
        list(TRANSFORM names PREPEND "${type} ")
        list(APPEND members ${names})
    endforeach()
    set(${out_members} "${members}" PARENT_SCOPE)
endfunction()

# Gives the kernel's names for a struct's specialisation constants, in the order of their memory.
function(list_constants struct out_names)
    set(names "")
    foreach(member IN LISTS members_of_${struct})
        string(TOUPPER "${member}" capitals)
        if(capitals MATCHES "^UINT32_T ([A-Z0-9_]+)$")
            list(APPEND names ${CMAKE_MATCH_1})
        elseif(capitals MATCHES "^UINT32_T ([A-Z0-9_]+)\\[([A-Z_]+)\\]$")
            set(array ${CMAKE_MATCH_1})
            string(REGEX MATCH "#define ${CMAKE_MATCH_2} ([0-9]+)" count "${text}")
            math(EXPR last "${CMAKE_MATCH_1} - 1")
            foreach(index RANGE ${last})
                list(APPEND names ${array}_${index})
            endforeach()
        elseif(member MATCHES "^([a-z0-9_]+_constants) [a-z0-9_]+$")
            list_constants(${CMAKE_MATCH_1} inner)
            list(APPEND names ${inner})
        else()
            message(FATAL_ERROR "${SOURCE}: `${member}` of ${struct} must be a uint32_t")
        endif()
    endforeach()
    set(${out_names} "${names}" PARENT_SCOPE)
endfunction()

# Gives the declarations that PARAMETERS(family) stands for.
function(declare_parameters family out_code)
    if(NOT members_of_rp_gpu_${family}_push OR NOT members_of_rp_gpu_${family}_constants)
        message(FATAL_ERROR "${SOURCE} includes no header that declares both "
                            "rp_gpu_${family}_push and rp_gpu_${family}_constants")
    endif()
    list_constants(rp_gpu_common_constants common)
    list_constants(rp_gpu_${family}_constants own)
    set(code "")
    set(id 0)
    foreach(name ${common} ${own})
        string(APPEND code "RP_CONSTANT(${id}, ${name}) ")
        math(EXPR id "${id} + 1")
    endforeach()
    set(${out_code}
        "${code}RP_PARAMETERS(${members_of_rp_gpu_common_push};${members_of_rp_gpu_${family}_push};)"
        PARENT_SCOPE)
endfunction()

# Gives a #define for each of an enum's names.
function(define_enumerators body out_code)
    string(REGEX MATCHALL "[A-Z][^,\n]*" enumerators "${body}")
    set(code "")
    set(value 0)
    foreach(name ${enumerators})
        if(name MATCHES "^([A-Z0-9_]+) = (.+)$")
            set(name ${CMAKE_MATCH_1})
            math(EXPR value "${CMAKE_MATCH_2}")
        endif()
        string(APPEND code "\n#define ${name} ${value}")
        math(EXPR value "${value} + 1")
    endforeach()
    set(${out_code} "${code}\n" PARENT_SCOPE)
endfunction()

# Comments and indentation would only make the library larger.
string(REGEX REPLACE " *//[^\n]*" "" text "${text}")
string(REGEX REPLACE "\n +" "\n " text "${text}")

while(text MATCHES "\nenum {([^}]*)};")
    set(enum "${CMAKE_MATCH_0}")
    define_enumerators("${CMAKE_MATCH_1}" code)
    string(REPLACE "${enum}" "${code}" text "${text}")
endwhile()

while(text MATCHES "typedef struct ([a-z0-9_]+) {([^}]*)} [a-z0-9_]+;")
    set(typedef "${CMAKE_MATCH_0}")
    set(struct ${CMAKE_MATCH_1})
    set(code "RP_STRUCT(${struct}) {${CMAKE_MATCH_2}};")
    parse_members("${CMAKE_MATCH_2}" members_of_${struct})
    if(struct MATCHES "_constants$")
        set(code "")
    endif()
    string(REPLACE "${typedef}" "${code}" text "${text}")
endwhile()

while(text MATCHES "\nPARAMETERS\\(([a-z0-9_]+)\\)")
    set(family ${CMAKE_MATCH_1})
    declare_parameters(${family} code)
    string(REPLACE "\nPARAMETERS(${family})" "\n${code}" text "${text}")
endwhile()
