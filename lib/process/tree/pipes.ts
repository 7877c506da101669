import { lstatSync, readdirSync, readlinkSync, statSync } from 'node:fs';
import { attempt } from '../../io/attempt.js';

/** A filter has few descriptors, and a server with thousands is not worth reading them all. */
const MAX_DESCRIPTORS = 256;
const OWNER_READS = 0o400;
const OWNER_WRITES = 0o200;

/** The pipes that a process holds, by an id that is the same at both ends. */
export interface Pipes {
  /** Its stdin, and any named pipe that it reads. Not the others, which are how programs talk to their own children. */
  inputs: string[];
  outputs: string[];
  readsNamedPipe: boolean;
  holdsBothEnds: boolean;
}

/** Undefined for a process that we may not look into. `wrapper` is the child's parent. */
export function pipesOf(pid: number, wrapper: number): Pipes | undefined {
  const ownStdin = attempt(() => idOf(statSync(`/proc/${wrapper}/fd/0`)));
  const look = (): Pipes | undefined => readPipes(pid, ownStdin);
  return look() ?? attempt(() => asOwnerOf(pid, look));
}

/** Root with no CAP_SYS_PTRACE, as in Docker, may look into a process behind `gosu` only as that process's user. */
function asOwnerOf<Result>(pid: number, look: () => Result): Result | undefined {
  if (process.geteuid?.() !== 0) return undefined;
  const { uid, gid } = statSync(`/proc/${pid}`);
  const ownGroup = process.getegid?.() ?? 0;
  try {
    process.setegid?.(gid);
    process.seteuid?.(uid);
    return look();
  } finally {
    process.seteuid?.(0);
    process.setegid?.(ownGroup);
  }
}

function readPipes(pid: number, ownStdin: string | undefined): Pipes | undefined {
  const descriptors = attempt(() => readdirSync(`/proc/${pid}/fd`))?.slice(0, MAX_DESCRIPTORS);
  const targets = descriptors?.map((fd) => attempt(() => readlinkSync(`/proc/${pid}/fd/${fd}`)));
  if (!descriptors || !targets || (targets.length > 0 && targets.every((target) => !target))) return undefined;

  const pipes: Pipes = { inputs: [], outputs: [], readsNamedPipe: false, holdsBothEnds: false };
  const readEnds: string[] = [];
  for (const [index, fd] of descriptors.entries()) {
    const path = `/proc/${pid}/fd/${fd}`;
    const isNamed = targets[index]?.startsWith('/');
    const stats = isNamed || targets[index]?.startsWith('pipe:') ? attempt(() => statSync(path)) : undefined;
    if (!stats?.isFIFO()) continue;
    // The link's own mode shows how the descriptor was opened.
    const mode = attempt(() => lstatSync(path).mode) ?? 0;
    if (mode & OWNER_WRITES) pipes.outputs.push(idOf(stats));
    else if (mode & OWNER_READS) {
      readEnds.push(idOf(stats));
      if (fd !== '0' && !isNamed) continue;
      pipes.inputs.push(idOf(stats));
      pipes.readsNamedPipe ||= isNamed === true;
    }
  }
  pipes.holdsBothEnds = readEnds.some((id) => pipes.outputs.includes(id));
  return { ...pipes, inputs: pipes.inputs.filter((id) => id !== ownStdin && !pipes.outputs.includes(id)) };
}

function idOf({ dev, ino }: { dev: number; ino: number }): string {
  return `${dev}:${ino}`;
}
