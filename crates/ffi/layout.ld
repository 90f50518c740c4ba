/* Keeps what every process touches in few pages. A fault on code maps the 64 KiB around it, and each
 * page of data that is written is a copy. A section goes to the first pattern that matches it, and
 * the patterns match mangled names; one that stops matching costs only memory. */

SECTIONS {
    /* Beside the headers, which the loader reads anyway: start-up, exit, small and medium blocks. */
    .text.usual : {
        *(.rodata .rodata.cst* .rodata..L*switch.table* .rodata.*10tidemalloc*)
        KEEP(*(SORT_NONE(.fini)))
        *crtbegin*.o(.text) *libc_nonshared.a:*(.text)
        *(.text.*7replace7startup* .text.*3api7startup* .text.*7options4load*)
        *(.text.*12deep_binding[5-7][adisv]* .text.*12deep_binding10each_image*)
        *(.text.malloc .text.free .text.calloc .text.realloc .text.__libc_* .text._Z[nd][wal]*)
        *(.text.*7replace6malloc* .text.*3api5front* .text.*3api1c3new*)
        *(.text.*4heap8allocate* .text.*4heap4free* .text.*4heap6thread* .text.*4heap8registry*)
        *(.text.*5pages6source* .text.*9page_heap4take* .text.*8PageHeap5offer* .text.*5pages8metadata*)
        *(.text.*5pages6ledger* .text.*5pages6policy* .text.*8holdings10idle_bytes*)
        *(.text.*5small6refill* .text.*5small6settle* .text.*5small7nursery* .text.*6medium[48][ht]*)
        /* Then what a program that runs for longer needs. */
        *(.text.*10tidemalloc5pages* .text.*10tidemalloc5small* .text.*10tidemalloc6medium*)
        *(.text.*10tidemalloc3sys* .text.*tidemalloc..sys..* .text.*10tidemalloc11collections*)
        *(.text.*4heap10reallocate* .text.*4heap7reclaim* .text.*4heap4gate* .text.*10tidemalloc5large*)
        *(.text.*align* .text.malloc_usable_size .text.free_* .text.reallocarray .text.*7replace3new* .text.*4heap4fork*)
        *(.text.*4core4iter* .text.*core..iter..* .text.*4core3ops*)
    }
} INSERT BEFORE .text;

SECTIONS {
    .data.rare : {
        *(.data.*5debug7scratch* .bss.*5debug7scratch* .data.*5debug7tracker* .bss.*5debug5guard*)
        *(.bss.*5debug6unwind* .bss.*5debug7threads* .bss.*6arenas* .bss.*8accounts*)
        *(.bss.*5debug[4-8][clrt]* .bss.*5debug8sampling* .bss.*9DIRECTORY* .data.*5debug7threads*)
        *(.bss.*4heap5sweep* .bss.*7reclaim5ROVER* .bss.*8framehop* .bss.*3api4info* .bss.*12deep_binding*4NEXT*)
        *(.data.*10tidemalloc5large* .bss.*10tidemalloc5large* .bss.*NO_REMOTE_FREES*)
    }
    /* Zeros are in the file too, since the loader would make another mapping for them. */
    .data.usual ALIGN(4096) : {
        *(SORT_BY_ALIGNMENT(.bss*))
        *(.data .data.rel.local .data.[!r]*)
    }
} INSERT AFTER .data;
