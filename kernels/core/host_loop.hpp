#pragma once

// Marks a hot loop of the CPU back end. It is also compiled for AVX2, and the loader picks what the processor has.
// Clang cannot clone templates, and the choice would run before a sanitizer is ready.
#if defined(__x86_64__) && !defined(__clang__) && !defined(__SANITIZE_THREAD__) && !defined(__SANITIZE_ADDRESS__)
#define LOCKSTEP_HOST_LOOP __attribute__((flatten, target_clones("default", "arch=x86-64-v3")))
#else
#define LOCKSTEP_HOST_LOOP
#endif
