/** The user that a process runs as. */
export interface User {
  uid: number;
  gid: number;
  /** All of the user's groups, including `gid`. */
  groups: number[];
}

/** How to start a command as another user: `prefix` goes before the command, and `options` go to `spawn`. */
export interface RunAs {
  prefix: string[];
  options: { argv0?: string; uid?: number; gid?: number; cwd?: undefined };
}
