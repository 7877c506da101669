import { chmodSync, closeSync, constants, mkdtempSync, openSync, rmSync } from 'node:fs';
import { Socket } from 'node:net';
import { join } from 'node:path';
import type { ResultPromise } from 'execa';
import { runTool, spawn } from '../../io/spawn.js';
import { attempt } from '../../log/errors.js';
import type { Environment } from '../../values/basic.js';
import { SIGNALS } from '../../values/signals.js';
import type { Member, MemberListener, Members, MemberSpec } from '../members.js';
import { DirectChild } from './direct-child.js';

const INPUTS = { none: 'ignore', open: 'pipe', inherit: 'inherit' } as const;
const TERM = { type: 'signal', signal: SIGNALS.SIGTERM, reachedChild: false } as const;

/** The npm package: this Node is the parent of every process. */
export class DirectMembers implements Members {
  readonly #children: DirectChild[] = [];
  readonly #watchdog = new Watchdog();
  #isTerminated = false;

  constructor(private readonly env: Environment) {}

  create(): void {}

  async open(spec: MemberSpec, listener: MemberListener): Promise<Member> {
    const { graveyard, cwd, user, stdin, isPiped } = spec;
    // The process would go on reading the terminal after a Ctrl-Z, so `up` does not suspend itself.
    if (stdin === 'inherit') process.on('SIGTSTP', () => undefined);
    const pipes = isPiped ? await makeOutputPipes(graveyard, this.env) : [];
    for (const [place, { reader }] of pipes.entries()) listener.output(place + 1, { stream: reader });
    const outputs = [0, 1].map((place) => pipes[place]?.writeFd ?? (isPiped ? 'pipe' : 'inherit'));

    const onSpawn = (subprocess: ResultPromise): void => {
      const { pid = 0, stdout, stderr } = subprocess;
      for (const [place, stream] of [stdout, stderr].entries()) if (stream) listener.output(place + 1, { stream });
      this.#watchdog.watch(pid, spec);
      subprocess.once('exit', () => this.#watchdog.forget(pid));
    };
    const options = { cwd, stdio: [INPUTS[stdin], ...outputs] };
    // Each process leaves the terminal's session, or Ctrl-C would stop all of them at once, in no order.
    const child = new DirectChild({ args: [], env: this.env, onTerminal: false, options, onSpawn });
    this.#children.push(child);
    if (this.#isTerminated) child.events.emit(TERM);
    return {
      child,
      runAs: user && { user, init: undefined },
      closeOutputs: () => pipes.forEach(({ writeFd }) => closeSync(writeFd)),
      dismiss: () => this.#watchdog.reaped(),
    };
  }

  terminate(): void {
    this.#isTerminated = true;
    for (const child of this.#children) child.events.emit(TERM);
  }

  grantAccess(directory: string, uids: readonly number[]): Promise<boolean> {
    const args = ['--modify', uids.map((uid) => `user:${uid}:rwx`).join(), directory];
    return runTool('setfacl', args, { env: { PATH: this.env.PATH }, detached: true });
  }
}

interface Pipe {
  reader: Socket;
  writeFd: number;
}

/**
 * What Node calls a pipe is a socket, and a process with a socket for its output cannot open /dev/stdout. Node has no
 * call that makes a real pipe, so this runs mkfifo. It returns no pipes in an image that lacks mkfifo.
 */
async function makeOutputPipes(parent: string, env: Environment): Promise<Pipe[]> {
  const directory = process.platform === 'linux' && attempt(() => mkdtempSync(join(parent, '.pipes-')));
  if (!directory) return [];
  const paths = [join(directory, 'stdout'), join(directory, 'stderr')];
  const isMade = await runTool('mkfifo', paths, { env: { PATH: env.PATH }, detached: true });
  const pipes = isMade ? paths.map(openPipe) : [];
  rmSync(directory, { recursive: true, force: true });
  return pipes;
}

function openPipe(path: string): Pipe {
  // A process that has changed its user must still be able to reopen its own output.
  chmodSync(path, 0o622);
  const fd = openSync(path, constants.O_RDONLY | constants.O_NONBLOCK);
  return { reader: new Socket({ fd, readable: true, writable: false }), writeFd: openSync(path, constants.O_WRONLY) };
}

/**
 * The shell of `Watchdog` runs this. It reads lines of SIGNAL:GROUP:SECONDS words, which hold only numbers. At the end
 * of its input, it stops each process group in the last line.
 */
const SCRIPT = `while read -r line; do last=$line; done
for word in $last; do
  (
    IFS=:; set -- $word; left=$3
    kill -$1 -$2
    while [ $left != 0 ] && kill -0 -$2; do left=$((left - 1)); sleep 1; done
    [ $left = 0 ] && kill -9 -$2
  ) &
done`;

/** With no init, nothing ends a group's processes when this Node is killed. So a shell waits for that, and stops them. */
class Watchdog {
  readonly #words = new Map<number, string>();
  #shell: ResultPromise | undefined;
  #reaped = Promise.resolve();

  watch(group: number, { stopSignal, gracePeriod }: MemberSpec): void {
    const seconds = gracePeriod === 'never' ? -1 : Math.ceil(gracePeriod / 1000);
    this.#words.set(group, `${stopSignal === 'none' ? 0 : stopSignal}:${group}:${seconds}`);
    this.#sendGroups();
  }

  forget(group: number): void {
    this.#words.delete(group);
    if (this.#words.size > 0) return this.#sendGroups();
    this.#shell?.kill('SIGKILL');
    this.#reaped = Promise.all([this.#reaped, this.#shell]).then(() => undefined);
    this.#shell = undefined;
  }

  /** Wait for this before the exit. Otherwise PID 1 adopts the shell, and may take its status for that of `up`. */
  reaped(): Promise<void> {
    return this.#reaped;
  }

  #sendGroups(): void {
    this.#shell ??= spawn('/bin/sh', ['-c', SCRIPT], { env: {}, stdio: ['pipe', 'ignore', 'ignore'], detached: true });
    const { stdin } = this.#shell;
    if (stdin?.writable) stdin.write(`${[...this.#words.values()].join(' ')}\n`);
  }
}
