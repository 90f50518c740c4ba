/* tidemalloc's own functions. malloc and its kin are declared by <stdlib.h> and <malloc.h>.
 * SPDX-License-Identifier: MIT OR Apache-2.0 */

#ifndef TIDEMALLOC_H
#define TIDEMALLOC_H

/* Generated from crates/ffi by scripts/generate-header. Do not edit. */

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

/* No function here throws. libc may declare the sized frees too, and C++ wants both to agree. */
#if defined(__cplusplus) && __cplusplus >= 201103L
#define TIDE_NOEXCEPT noexcept
#elif defined(__cplusplus)
#define TIDE_NOEXCEPT throw()
#else
#define TIDE_NOEXCEPT
#endif

#endif  /* TIDEMALLOC_H */
