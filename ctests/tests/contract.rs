//! The C allocation functions and their corner cases.

use tidemalloc_ctests::{Linkage, Program, Run, cases, library, require, scratch};

const C_SYMBOLS: &str = "malloc free calloc realloc posix_memalign aligned_alloc memalign valloc \
    pvalloc malloc_usable_size reallocarray cfree free_sized free_aligned_sized mallopt malloc_trim \
    mallinfo mallinfo2 malloc_stats malloc_info __libc_malloc __libc_free __libc_calloc \
    __libc_realloc __libc_memalign __libc_valloc __libc_pvalloc __libc_mallinfo __libc_mallopt";

/// All but the four nothrow forms of `new`, which stay with the C++ runtime.
const CXX_SYMBOLS: &str = "_Znwm _Znam _ZnwmSt11align_val_t _ZnamSt11align_val_t _ZdlPv _ZdaPv \
    _ZdlPvm _ZdaPvm _ZdlPvSt11align_val_t _ZdaPvSt11align_val_t _ZdlPvmSt11align_val_t \
    _ZdaPvmSt11align_val_t _ZdlPvRKSt9nothrow_t _ZdaPvRKSt9nothrow_t \
    _ZdlPvSt11align_val_tRKSt9nothrow_t _ZdaPvSt11align_val_tRKSt9nothrow_t";

cases! {
    zero_and_impossible_sizes: "contract/zero-and-impossible-sizes.c";
    every_alignment_is_honoured: "contract/every-alignment-is-honoured.c";
    alignment_corner_cases: "contract/alignment-corner-cases.c";
    calloc_zeroes_reused_memory: "contract/calloc-zeroes-reused-memory.c";
    realloc_keeps_contents: "contract/realloc-keeps-contents.c";
    free_preserves_errno: "contract/free-preserves-errno.c";
    aliases_and_sized_frees: "contract/aliases-and-sized-frees.c", needs Glibc;
    mallopt_accepts_everything: "contract/mallopt-accepts-everything.c", needs Glibc;
    no_cancellation_point: "contract/no-cancellation-point.c", needs Glibc;
}

#[test]
fn one_library_supplies_everything() {
    let program = Program::new("contract/one-library-supplies-everything.c").build();
    program.run().args(C_SYMBOLS.split(' ')).args(CXX_SYMBOLS.split(' ')).succeeds();
}

#[test]
fn nothing_else_is_exported() {
    let optional = ["__posix_memalign", "__libc_mallinfo2", "_init", "_fini", "dlopen", "dlmopen"];
    let known: Vec<_> =
        C_SYMBOLS.split(' ').chain(CXX_SYMBOLS.split(' ')).chain(optional).collect();
    for name in &library().exports {
        assert!(name.starts_with("tide_") || known.contains(&name.as_str()), "{name} is exported");
    }
}

#[test]
fn a_wrapper_may_call_the_libc_aliases() {
    require!(Glibc);
    let program = Program::new("contract/wrapper-calls-libc-aliases.c").flag("-DCHECK_INACTIVE");
    program.build().run().succeeds();
}

#[test]
fn mallinfo_counts_blocks() {
    require!(Glibc);
    // A static link fails if any function that it names drags in glibc's allocator.
    for linkage in [Linkage::Preloaded, Linkage::Static] {
        Program::new("contract/mallinfo-counts-blocks.c").linkage(linkage).build().run().succeeds();
    }
}

#[test]
fn reports_describe_the_heap() {
    require!(Glibc);
    let outcome = Program::new("contract/reports.c").build().run().succeeds();
    let mentions_the_block = |text: &str| {
        let numbers =
            text.split(|c: char| !c.is_ascii_digit()).filter_map(|word| word.parse().ok());
        numbers.into_iter().any(|number: u64| (7 << 20..8 << 20).contains(&number))
    };
    assert!(
        mentions_the_block(&outcome.stdout) && mentions_the_block(&outcome.stderr),
        "{outcome}"
    );
    assert!(outcome.stderr.contains("max mmap bytes"), "{outcome}");
    assert!(outcome.stdout.starts_with("<malloc version=\"1\">"), "{outcome}");

    let directory = scratch();
    let xml = directory.path().join("report.xml");
    std::fs::write(&xml, &outcome.stdout).unwrap();
    let parse = "import sys, xml.etree.ElementTree as tree; tree.parse(sys.argv[1])";
    Run::new("python3").args(["-c", parse]).arg(xml).succeeds();
}

#[test]
fn the_version_is_the_package_s() {
    let outcome = Program::new("contract/version.c").build().run().succeeds();
    assert_eq!(outcome.stdout.trim_end(), env!("CARGO_PKG_VERSION"));
}
