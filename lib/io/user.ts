/** Whom a process runs as. */
export interface User {
  uid: number;
  gid: number;
  /** All of its groups, `gid` too. */
  groups: number[];
}

/** How to start a command as another user: behind these words, and with these options. */
export interface RunAs {
  prefix: string[];
  options: { argv0?: string; uid?: number; gid?: number; cwd?: undefined };
}
