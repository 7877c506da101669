import { closeSync, constants, openSync } from 'node:fs';
import { basename } from 'node:path';
import { inheritedDescriptors } from './descriptors.js';
import { DirectChild } from './direct-child.js';
import { ProcessEvents } from './events.js';
import type { Host } from './host.js';
import { signals } from './system.js';

/** Signals that cannot be caught, or that Node also gets for reasons of its own and cannot tell from a sender's. */
const NOT_FORWARDED = ['KILL', 'STOP', 'CHLD', 'PIPE', 'XFSZ', 'SEGV', 'BUS', 'FPE', 'ILL', 'IOT', 'POLL'];
/** On a terminal these keep their default action, so that the wrapper stops and resumes with its job. */
const JOB_CONTROL = ['TSTP', 'TTIN', 'TTOU', 'CONT'];
const SENT_BY_TERMINAL = ['INT', 'QUIT', 'WINCH'];

/** The npm form: this Node is the wrapper, and the child's parent. */
export function openDirectHost(): Host {
  const onTerminal = hasControllingTerminal();
  const events = new ProcessEvents();
  reportSignals(events, onTerminal);
  const descriptors = inheritedDescriptors();

  const env = { ...process.env };
  for (const name of Object.keys(env)) if (name.startsWith('CHOKIDAR_')) delete process.env[name];
  // Signal handlers do not keep Node alive, and only `exit` may end a wrapper.
  setInterval(() => undefined, 2 ** 30);

  const [, script = 'epitaph', ...args] = process.argv;
  return {
    form: 'npm',
    programName: basename(script),
    args,
    env,
    ignoredSignals: [],
    isPid1: process.pid === 1,
    selfCommand: [process.execPath, script],
    child: new DirectChild(events, { args, env, descriptors, onTerminal }),
    exit: (code) => process.exit(code),
  };
}

function reportSignals(events: ProcessEvents, onTerminal: boolean): void {
  for (const [fullName, signal] of Object.entries(signals)) {
    const name = fullName.slice('SIG'.length);
    if (NOT_FORWARDED.includes(name) || (onTerminal && JOB_CONTROL.includes(name))) continue;
    const reachedChild = onTerminal && SENT_BY_TERMINAL.includes(name);
    process.on(fullName, () => events.emit({ type: 'signal', signal, reachedChild }));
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
