import { type Pick, pickerFor } from '../random.js';

/** A group that has to end, whatever its faults. */
export interface Plan {
  members: Member[];
  reader: Reader;
  /** Otherwise `up` is PID 1. */
  isUnderShell: boolean;
  memoryMiB?: number;
  faults: Fault[];
}

export interface Member extends Writer {
  role: 'keystone' | 'sidecar' | 'none';
  /** Further keys of the process in the file. */
  options: Record<string, string>;
  hook?: Writer & { key: 'pre-stop' | 'post-stop' };
}

/** One run of writer.sh. */
export interface Writer {
  name: string;
  steps: Step[];
  /** Its exit code after a TERM. */
  onTerm: number;
  /** What it writes to stdout before that. */
  lastWords?: Piece;
}

/** A text is a step as writer.sh reads it. */
export type Step = string | Piece;

export interface Piece {
  fd: 1 | 2;
  lines: number;
  width: number;
  /** The last line has no line feed. */
  isUnfinished?: boolean;
  /** It is written again and again, until that fails. */
  isEndless?: boolean;
}

export interface Reader {
  /** As with `2>&1`. */
  isMerged: boolean;
  /** A slow reader rests this long for each KiB. */
  msPerKiB?: number;
  /** Once it has this many bytes, it stalls for a time or leaves. */
  pause?: { afterBytes: number; ms: number | 'for ever' };
}

export interface Fault {
  kind: 'TERM' | 'supervisor';
  /** The journal has to have this text first. */
  when: string;
  afterMs: number;
  /** So many supervisors are killed in a row, `afterMs` apart. Then the file `calm` appears. */
  barrage?: number;
}

const MEMORY_MIB = 48;

export function planGroup(seed: number): Plan {
  const pick = pickerFor(seed);
  const reader = planReader(pick);
  const isLeft = reader.pause?.ms === 'for ever';
  const keystones = ['job', 'upload'].slice(0, pick(1, 1, 2));
  const sidecars = ['logs', 'proxy'].slice(0, pick(0, 1, 1, 2));
  const hasExtra = pick(true, false);
  // A reader that leaves may end a sidecar before the others have started, so nobody may wait for those.
  const failing = isLeft ? '' : pick('', '', '', '', '', 'job', 'upload', 'proxy', 'extra', 'extra');
  const barrage = pick(0, 0, 0, 0, 0, 0, 2, 7);
  // The kernel kills the supervisor from about eight workers on, and ten leave no room for another.
  const workers = pick(0, 0, 0, 0, 0, 0, 0, 0, 0, 6, 8, 10);

  const planMember = (name: string, role: Member['role'], steps: Step[], options = {}): Member => ({
    name,
    role,
    steps: [...pick<Step[]>([], [], [], ['orphan']), ...steps],
    onTerm: pick(0, 0, 143),
    lastWords: pick(undefined, planPiece(pick, 1)),
    // A timeout would hide a hang.
    options: { 'birth-timeout': 'never', 'hold-timeout': 'never', 'action-timeout': 'never', ...options },
    hook: pick(undefined, planHook(pick, name)),
  });
  const exit = (name: string): string => `exit:${name === failing ? 3 : 0}`;

  const job = planMember('job', 'keystone', [
    ...(workers ? [`fill:${workers}`, 'sleep:0.3'] : []),
    ...planWriting(pick),
    // With no process running, `up` may give up on supervisors that keep dying. So the job outlasts a barrage.
    ...(barrage ? ['await:calm', ...planWriting(pick)] : []),
    ...(isLeft ? [{ fd: 1, lines: 500, width: 40, isEndless: true } as const] : []),
    ...(workers ? ['free'] : []),
    ...(hasExtra && failing === 'extra' ? ['outlive:extra'] : []),
    exit('job'),
  ]);
  const members = [
    job,
    ...keystones.slice(1).map((name) => {
      const options = pick({}, { 'birth-deps': 'job:succeeded' });
      return planMember(name, 'keystone', [...planWriting(pick), exit(name)], options);
    }),
    ...sidecars.map((name) => {
      const crash = ['await:job.pid', exit(name)];
      const options = pick({}, {}, {}, {}, {}, {}, {}, { output: 'raw' });
      return planMember(name, 'sidecar', [...planWriting(pick), ...(name === failing ? crash : ['serve'])], options);
    }),
  ];
  if (hasExtra) {
    const end = failing === 'extra' ? exit('extra') : pick('serve', 'exit:0');
    members.push(planMember('extra', 'none', [...planWriting(pick), end]));
  }

  const planFault = (kind: Fault['kind']): Fault => {
    const { name, hook } = pick(job, ...members);
    const events = ['starts', 'writes', 'wrote', 'exits'].map((event) => `${name} ${event}`);
    const when = pick('', ...events, `${hook?.name ?? name} writes`);
    return { kind, when, afterMs: pick(0, 0, 5, 20, 100) };
  };
  const faults: Fault[] = [
    ...Array.from({ length: pick(0, 0, 1, 1, 2, 3) }, () => planFault('supervisor')),
    ...(barrage ? [{ kind: 'supervisor', when: 'job starts', afterMs: pick(0, 100, 250), barrage } as const] : []),
    ...Array.from({ length: pick(0, 0, 0, 0, 1) }, () => planFault('TERM')),
  ];
  return { members, reader, isUnderShell: pick(true, false), memoryMiB: workers ? MEMORY_MIB : undefined, faults };
}

function planReader(pick: Pick): Reader {
  const afterBytes = pick(0, 1, 100_000);
  // The longer stall outlasts the patience of an `up` that has had a TERM.
  const habit = pick<Omit<Reader, 'isMerged'>>(
    {},
    {},
    {},
    { msPerKiB: 1 },
    { msPerKiB: 1 },
    { pause: { afterBytes, ms: pick(700, 3000) } },
    { pause: { afterBytes, ms: pick(700, 3000) } },
    { pause: { afterBytes, ms: 'for ever' } },
  );
  return { isMerged: pick(true, false), ...habit };
}

function planHook(pick: Pick, owner: string): Member['hook'] {
  const piece = planPiece(pick, pick(1, 2));
  const steps = [pick(piece, piece, piece, piece, { ...piece, lines: 30_000, width: 50 }), 'exit:0'];
  return { key: pick('pre-stop', 'post-stop', 'post-stop'), name: `${owner}-hook`, steps, onTerm: 143 };
}

function planWriting(pick: Pick): Step[] {
  return Array.from({ length: pick(1, 2, 3) }, () => [
    ...pick<Step[]>([], [], ['sleep:0.05'], ['sleep:0.2']),
    planPiece(pick, pick(1, 1, 2)),
  ]).flat();
}

/** Some are more than a pipe holds, and some have lines that are. */
function planPiece(pick: Pick, fd: 1 | 2): Piece {
  const [lines, width] = pick(
    [1, 10],
    [1, 10],
    [20, 80],
    [20, 80],
    [10_000, 10],
    [2000, 100],
    [10, 5000],
    [2, 100_000],
  );
  return { fd, lines, width, isUnfinished: pick(false, false, true) };
}
