// epitaph's own exit codes. From 124 on, they have the same meanings as for `timeout`, `env` and the shell.
export const BAD_USAGE = 2;
export const TIMED_OUT = 124;
export const WRAPPER_FAILED = 125;
export const CANNOT_RUN = 126;
export const NOT_FOUND = 127;

export function killedBy(signal: number): number {
  return 128 + signal;
}
