/** Aborted when a signal ends a subcommand, just before the process exits: the last chance to end what it started. */
export const interruption = new AbortController();
