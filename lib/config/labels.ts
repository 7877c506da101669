const PEER_CONDITION = /^(started|ready|exited|exited with 0|succeeded|failed)$/;

/** The label `exec:ready` means a peer named exec, so a program named ready is quoted. */
export function commandLabel(program: string): string {
  return PEER_CONDITION.test(program) ? `exec:"${program}"` : `exec:${program}`;
}
