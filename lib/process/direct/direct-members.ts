import { closeSync } from 'node:fs';
import { tmpdir } from 'node:os';
import type { ResultPromise } from 'execa';
import type { Environment } from '../../config/environment.js';
import { SIGNALS } from '../../config/signals.js';
import { spawn } from '../../io/spawn.js';
import { type Member, type MemberListener, type Members, type MemberSpec, withVariables } from '../members.js';
import { DirectChild } from './direct-child.js';
import { makeOutputPipes } from './named-pipes.js';
import { Watchdog } from './watchdog.js';

const INPUTS = { none: 'ignore', open: 'pipe', inherit: 'inherit' } as const;
const TERM = { type: 'signal', signal: SIGNALS.SIGTERM, reachedChild: false } as const;

/** The npm form: this Node is the parent of every process. */
export class DirectMembers implements Members {
  readonly #children: DirectChild[] = [];
  readonly #watchdog = new Watchdog();
  #isTerminated = false;

  constructor(private readonly env: Environment) {}

  create(): void {}

  async open(spec: MemberSpec, listener: MemberListener): Promise<Member> {
    const { command, variables, cwd, user, stdin, isPiped } = spec;
    // It would go on reading the terminal after a Ctrl-Z.
    if (stdin === 'inherit') process.on('SIGTSTP', () => undefined);
    const pipes = isPiped ? await makeOutputPipes(variables.EPITAPH_GRAVEYARD ?? tmpdir(), this.env) : [];
    for (const [place, { reader }] of pipes.entries()) listener.output(place + 1, { stream: reader });
    const outputs = [0, 1].map((place) => pipes[place]?.writeFd ?? (isPiped ? 'pipe' : 'inherit'));

    const onSpawn = (subprocess: ResultPromise): void => {
      const { pid = 0, stdout, stderr } = subprocess;
      for (const [place, stream] of [stdout, stderr].entries()) if (stream) listener.output(place + 1, { stream });
      this.#watchdog.watch(pid, spec);
      subprocess.once('exit', () => this.#watchdog.forget(pid));
    };
    // Node drops the supplementary groups.
    const ids = user && { uid: user.uid, gid: user.gid };
    const options = { ...ids, cwd, stdio: [INPUTS[stdin], ...outputs] };
    const env = withVariables(this.env, variables);
    // Out of the terminal's reach: Ctrl-C would stop all of them at once, in no order.
    const child = new DirectChild({ args: command, env, onTerminal: false, options, onSpawn });
    this.#children.push(child);
    if (this.#isTerminated) child.events.emit(TERM);
    return {
      child,
      runAs: ids && { prefix: [], options: ids },
      closeOutputs: () => pipes.forEach(({ writeFd }) => closeSync(writeFd)),
      dismiss: () => this.#watchdog.reaped(),
    };
  }

  terminate(): void {
    this.#isTerminated = true;
    for (const child of this.#children) child.events.emit(TERM);
  }

  async admit(directory: string, uids: readonly number[]): Promise<boolean> {
    const args = ['--modify', uids.map((uid) => `user:${uid}:rwx`).join(), directory];
    const stdio = ['ignore', 'ignore', 'ignore'] as const;
    return !(await spawn('setfacl', args, { env: { PATH: this.env.PATH }, stdio, detached: true })).failed;
  }
}
