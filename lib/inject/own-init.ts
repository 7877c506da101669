/**
 * Whether the program may be the init of s6-overlay or systemd, which run only as PID 1. Others may have the same
 * names.
 */
export function mayNeedPid1(program: string): boolean {
  return /^(\/init|(\/usr)?\/sbin\/init|(.*\/)?systemd)$/.test(program);
}
