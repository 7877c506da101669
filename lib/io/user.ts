/** Whom a process runs as. */
export interface User {
  uid: number;
  gid: number;
  /** All of its groups, `gid` too. */
  groups: number[];
}
