//! tidemalloc: a malloc replacement for 64-bit Linux.

#![cfg_attr(not(test), no_std)]
