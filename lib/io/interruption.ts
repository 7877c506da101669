/**
 * Aborted when a signal ends a subcommand, so that it can kill the programs that it started before the process exits.
 */
export const interruption = new AbortController();
