// The contents of a static library that only passes its link to tidemalloc on.

int middle;
