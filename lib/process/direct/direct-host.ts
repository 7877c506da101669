import { closeSync, constants, openSync } from 'node:fs';
import { basename } from 'node:path';
import { catchableSignals } from '../../io/signals.js';
import { now } from '../../io/time.js';
import { killedBy } from '../../log/errors.js';
import { SIGNALS } from '../../values/signals.js';
import type { ProcessEvents } from '../base-child.js';
import type { Host } from '../host.js';
import { closableDescriptors, Inheritance, inheritedDescriptors } from '../inheritance.js';
import { DirectChild } from './direct-child.js';

/** On a terminal these keep their default action, so that the wrapper stops and resumes with its job. */
const JOB_CONTROL = ['SIGTSTP', 'SIGTTIN', 'SIGTTOU', 'SIGCONT'];
const SENT_BY_TERMINAL = ['SIGINT', 'SIGQUIT', 'SIGWINCH'];

/** The npm package: this Node is the wrapper, and the child's parent. */
export function openDirectHost(): Host {
  const onTerminal = hasControllingTerminal();
  const [, script = 'epitaph', ...args] = process.argv;
  const env = { ...process.env };
  const descriptors = inheritedDescriptors();
  const stdio = Array.from({ length: Math.max(2, ...descriptors) + 1 }, (_, fd) =>
    fd <= 2 || descriptors.includes(fd) ? 'inherit' : 'ignore',
  );
  // As PID 1 we keep stdout, since images log to /proc/1/fd/1.
  const inheritance = new Inheritance(closableDescriptors([0, ...(process.pid === 1 ? [] : [1])], descriptors));
  const interruptExit = new InterruptExit();
  const child = new DirectChild({
    args,
    env,
    onTerminal,
    options: { stdio },
    onSpawn(subprocess): void {
      interruptExit.childStarted();
      subprocess.once('exit', (_code, signal) => interruptExit.childEnded(signal));
    },
    letGo: () => inheritance.letGo(),
  });
  process.on('SIGINT', () => interruptExit.received(onTerminal));
  reportSignals(child.events, onTerminal);

  // These variables are the app's, and would override the options of our own chokidar.
  for (const name of Object.keys(env)) if (name.startsWith('CHOKIDAR_')) delete process.env[name];
  // Signal handlers do not keep Node alive, and only `exit` may end a wrapper.
  setInterval(() => undefined, 2 ** 30);

  return {
    form: 'npm',
    programName: basename(script),
    args,
    env,
    ignoredSignals: [],
    pid: process.pid,
    startedAt: now() - process.uptime() * 1000,
    path: script,
    child,
    runAs: (user) => ({ user, init: undefined }),
    markDirectoryUnused: () => inheritance.markDirectoryUnused(),
    openMembers: async () => new (await import('./direct-members.js')).DirectMembers(env),
    exit: (code) => interruptExit.exit(code),
  };
}

function reportSignals(events: ProcessEvents, onTerminal: boolean): void {
  for (const name of catchableSignals()) {
    if (onTerminal && JOB_CONTROL.includes(name)) continue;
    const reachedChild = onTerminal && SENT_BY_TERMINAL.includes(name);
    process.on(name, () => events.emit({ type: 'signal', signal: SIGNALS[name], reachedChild }));
  }
}

function hasControllingTerminal(): boolean {
  try {
    closeSync(openSync('/dev/tty', constants.O_RDONLY | constants.O_NONBLOCK));
    return true;
  } catch {
    return false;
  }
}

/**
 * Chooses between an exit and death by INT. After Ctrl-C, bash ends a script only if the command died of INT.
 * init/signals.c has the same rule.
 */
class InterruptExit {
  #child: 'none' | 'running' | 'ended' = 'none';
  /** Since the last child started, an INT has killed it or has found none running. */
  #isUnhandled = false;
  #wasCtrlC = false;

  childStarted(): void {
    this.#child = 'running';
    this.#isUnhandled = this.#wasCtrlC = false;
  }

  childEnded(signal: NodeJS.Signals | null): void {
    this.#child = 'ended';
    this.#isUnhandled = signal === 'SIGINT';
  }

  received(isCtrlC: boolean): void {
    this.#isUnhandled ||= this.#child !== 'running';
    this.#wasCtrlC ||= isCtrlC;
  }

  exit(code: number): never {
    if (this.#isUnhandled && (code === killedBy(SIGNALS.SIGINT) || (this.#wasCtrlC && this.#child === 'ended'))) {
      // The kernel drops this signal for PID 1, which then exits with the code.
      process.once('exit', () => process.removeAllListeners('SIGINT').kill(process.pid, 'SIGINT'));
    }
    return process.exit(code);
  }
}
