// A tombstone names each dependency by its label, such as `db:ready` or `tcp://db:5432`.
const PEER_LABEL = /^([\w.-]+):(?:started|ready|exited|exited with 0|succeeded|failed)$/;

/** The peers that these labels name. A probe's label names none. */
export function peersIn(labels: readonly string[]): string[] {
  return [...new Set(labels.flatMap((label) => PEER_LABEL.exec(label)?.[1] ?? []))];
}

/** `exec:ready` is a peer named exec, so a program named ready is quoted. */
export function commandLabel(program: string): string {
  return PEER_LABEL.test(`exec:${program}`) ? `exec:"${program}"` : `exec:${program}`;
}
