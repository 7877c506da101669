/** The inits of s6-overlay and systemd, which refuse to run under another. Other programs may have these names too. */
export function mayNeedPid1(program: string): boolean {
  return /^(\/init|(\/usr)?\/sbin\/init|(.*\/)?systemd)$/.test(program);
}
