//! Every workload. A new one is a source file in `workloads/` and a line here; the part of its
//! name before the slash is its group, and each group gets a table.

use crate::workload::{Linkage, Probe, Workload, built, installed};

pub fn all() -> Vec<Workload> {
    [
        real(),
        service(),
        application(),
        untuned(),
        micro(),
        behaviour(),
        growth(),
        scaling(),
        arenas(),
        diagnostics(),
    ]
    .concat()
}

fn real() -> Vec<Workload> {
    vec![
        installed("real/python", "python3 documents.py")
            .env("PYTHONMALLOC", "malloc")
            .env("PYTHONHASHSEED", "1"),
        installed("real/perl", "perl access-log.pl").env("PERL_HASH_SEED", "1"),
        installed("real/lua", "lua5.4 trees.lua"),
        installed("real/ruby", "ruby reports.rb"),
        installed("real/g++", "g++ -O1 -S -o - compile-me.cpp"),
        installed("real/sqlite", "sqlite3 -bail -init orders.sql :memory:"),
        installed("real/jq", "jq --null-input --from-file events.jq"),
    ]
}

fn service() -> Vec<Workload> {
    let sizes = |name: &str, source: &str, small: &str, large: &str| {
        let small = built(&format!("service/{name}-small"), &format!("{source} {small}"));
        let large = built(&format!("service/{name}-large"), &format!("{source} {large}"))
            .warmed_up_by(&small);
        [small, large]
    };
    [
        sizes("aged-lists", "aged-lists.cpp", "200000 8", "1000000 6"),
        sizes("messages", "messages.c", "6000000 1024", "28000000 4096"),
        sizes("growing-buffers", "growing-buffers.c", "16 10", "64 8"),
        sizes(
            "big-buffers",
            "replacement.c",
            "1 16 700 131072 16777216",
            "1 64 4200 131072 16777216",
        ),
        sizes("mixed-sizes", "replacement.c", "2 1000 250000 16 131072", "2 8000 750000 16 131072"),
        sizes("many-threads", "replacement.c", "64 500 100000 16 4096", "64 4000 350000 16 4096"),
        sizes("phases", "phases.c", "24 2", "96 2"),
        sizes("pool-turns", "pool-turns.c", "8 80", "48 72"),
        sizes("sessions", "sessions.c", "2000 130", "10000 80"),
        sizes("redis", "redis.c", "10", "40").map(|workload| workload.linkage(Linkage::Launcher)),
    ]
    .concat()
}

fn application() -> Vec<Workload> {
    vec![
        built("application/lru-cache", "lru-cache.cpp 64 300000"),
        built("application/sorted-runs", "sorted-runs.cpp 50000 16"),
        built("application/requests", "requests.cpp 8 5000"),
        built("application/text-index", "text-index.cpp 4000 8"),
        built("application/broker", "broker.cpp 200000 4000"),
        built("application/connections", "connections.c 10000 1500000"),
    ]
}

/// Written after the tuning, to show whether it was too narrow. Replace any that gets tuned to.
fn untuned() -> Vec<Workload> {
    vec![
        built("untuned/buffer-pool", "buffer-pool.c 4096 40000"),
        built("untuned/graph", "graph.cpp 150000 5"),
        built("untuned/documents", "documents.cpp 128 2400"),
    ]
}

fn micro() -> Vec<Workload> {
    let both = |name: &str, command: &str| {
        [
            built(&format!("micro/{name}"), command),
            built(&format!("static/{name}"), command).linkage(Linkage::Static),
        ]
    };
    let mut workloads = [
        both("pairs", "entry-points.c pairs 20000000"),
        both("batches", "entry-points.c batches 12000000"),
        both("churn", "entry-points.c churn-small 12000000"),
        both("churn-medium", "entry-points.c churn-medium 2000000"),
        both("cross-thread", "messages.c 8000000 64"),
        both("calloc", "entry-points.c calloc 5000000"),
        both("realloc", "entry-points.c realloc 2500000"),
        both("aligned", "entry-points.c aligned 6000000"),
        both("new-delete", "new-delete.cpp 12000000"),
        both("threads", "entry-points.c threads 2000"),
    ]
    .concat();
    workloads.sort_by_key(|workload| workload.linkage == Linkage::Static);
    workloads
}

fn behaviour() -> Vec<Workload> {
    vec![
        built("process/start-and-end", "start-and-end.c 150").linkage(Linkage::Launcher),
        built("pauses/steady", "pauses.c 50000 800000 1").always_repeated(),
        built("pauses/build-and-free", "pauses.c 100000 0 5").always_repeated(),
        built("burst/idle", "burst.c 256 1024").once(),
    ]
}

fn growth() -> Vec<Workload> {
    let series = |kind: &str, sizes: &str, steps: &[(&str, u32)], probe| {
        let step = |(label, live): &(&str, u32)| {
            built(&format!("growth/{kind}-{label}"), &format!("growth.c {live} {sizes}"))
                .probe(probe)
                .ours_only()
                .once()
        };
        steps.iter().map(step).collect::<Vec<_>>()
    };
    let (small, mixed) = ("16 64", "16384 4194304");
    [
        series(
            "blocks",
            small,
            &[("10k", 10_000), ("100k", 100_000), ("1M", 1_000_000), ("10M", 10_000_000)],
            Probe::Instructions,
        ),
        series(
            "heap",
            mixed,
            &[("160MiB", 215), ("1.6GiB", 2_190), ("16GiB", 21_900)],
            Probe::Instructions,
        ),
        series(
            "timed",
            small,
            &[("1M", 1_000_000), ("10M", 10_000_000), ("100M", 100_000_000)],
            Probe::None,
        ),
    ]
    .concat()
}

fn scaling() -> Vec<Workload> {
    let rows = |suffix: &str, work: &str| {
        [2, 16, 256].map(|threads| {
            let name = format!("scaling/{threads}-threads{suffix}");
            built(&name, &format!("scaling.c {threads} {work}")).probe(Probe::Contention).once()
        })
    };
    // What does not rise with the calls is the cost of starting and ending a thread.
    let long = rows("-long", "100000000").map(Workload::ours_only);
    [rows("", "4000000"), long, rows("-large", "400000 large")].concat()
}

fn diagnostics() -> Vec<Workload> {
    let python = |name: String, runner: &str, tool: &str| {
        installed(&name, &format!("{runner} {tool} python3 documents.py"))
            .env("PYTHONMALLOC", "malloc")
            .env("PYTHONHASHSEED", "1")
            .ours_only()
    };
    let row = |name, tool| python(format!("diagnostics/{name}"), "sh diagnosed.sh", tool);
    let observed = |name, tool| row(name, tool).against("diagnostics/off");
    let sampled =
        |name, option| python(format!("sampling/{name}"), "python3 side-by-side.py", option).once();
    vec![
        row("off", "PROFILE=off"),
        observed("leaks", "LEAKS=on"),
        observed("heaptrack", "heaptrack"),
        observed("check", "CHECK=on"),
        observed("valgrind", "valgrind").once(),
        observed("guard-pages", "GUARD_PAGES=on").once(),
        sampled("profile", "PROFILE=on"),
        sampled("guard-pages", "GUARD_PAGES=sampled"),
    ]
}

fn arenas() -> Vec<Workload> {
    let row = |name: &str, command: &str| built(name, command).linkage(Linkage::OurInterface);
    let pair = |name: &str, source: &str, arguments: &str| {
        let (ours, theirs) = (format!("arenas/{name}"), format!("arenas/pmr-{name}"));
        [
            row(&ours, &format!("{source} {arguments}")).against(&theirs),
            row(&theirs, &format!("arenas.cpp {arguments} pmr")),
        ]
    };
    let buddy = |name: &str, arguments: &str| {
        row(&format!("buddy/{name}"), &format!("buddy.c {arguments}"))
            .probe(Probe::Instructions)
            .once()
    };
    let packing = |name: &str, arguments: &str| {
        row(&format!("compaction/{name}"), &format!("compaction.c {arguments}")).once()
    };
    [
        &pair("arena-frames", "arenas.c", "frames 40000000")[..],
        &[row("arenas/obstack-arena-frames", "arenas.c frames-obstack 40000000")],
        &pair("arena-requests", "arenas.cpp", "requests 20000000"),
        &pair("pool-batches", "arenas.c", "batches 12000000"),
        &pair("pool-churn", "arenas.c", "churn 6000000"),
        &pair("pool-classes", "arenas.c", "classes 6000000"),
        &pair("pool-list", "arenas.cpp", "list 12000000"),
        &pair("pool-unordered-map", "arenas.cpp", "unordered-map 6000000"),
        &pair("pool-map", "arenas.cpp", "map 2000000"),
        &[6, 12, 24].map(|depth| buddy(&format!("levels-{depth}"), &format!("{depth} 1"))),
        &[("1k", 1_000), ("10k", 10_000), ("100k", 100_000)]
            .map(|(label, live)| buddy(&format!("blocks-{label}"), &format!("22 {live}"))),
        &[
            packing("handles-mixed", "handles 64 4096 50"),
            packing("handles-small", "handles 16 256 50"),
            packing("pointers-tenth", "pointers 16 1024 10"),
            packing("pointers-half", "pointers 16 1024 50"),
        ],
    ]
    .concat()
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn names_are_unique_and_references_hold() {
        let workloads = all();
        let names: BTreeSet<_> = workloads.iter().map(|workload| workload.name.as_str()).collect();
        assert_eq!(names.len(), workloads.len());
        for workload in &workloads {
            assert!(workload.name.contains('/'), "{}", workload.name);
            assert!(workload.source().is_none_or(|source| source.is_file()), "{}", workload.name);
            assert!(
                workload.against.as_deref().is_none_or(|name| names.contains(name)),
                "{}",
                workload.name
            );
        }
    }
}
