import { access } from 'node:fs';
import { basename } from 'node:path';
import { catchableSignals } from '../../io/signals.js';
import type { Environment } from '../../values/basic.js';
import type { Host } from '../host.js';
import { Inheritance } from '../inheritance.js';
import type { Members } from '../members.js';
import { executableOf } from '../tree/procfs.js';
import { InitChild } from './init-child.js';
import { InitLink, LINK_FD, readGreeting } from './init-link.js';

/** The executable: the init is the wrapper that the world sees, and this Node is its supervisor. */
export function openInitHost(): Host {
  // The supervisor ignores signals. Whoever signals every process of a container reaches the init too, which reports
  // the signal.
  for (const name of catchableSignals()) process.on(name, () => undefined);
  // The app's own `pkill node` must not find us.
  process.title = 'supervisor';
  // The loader's LD_PRELOAD names descriptors that it has since closed.
  delete process.env.LD_PRELOAD;
  // This starts libuv's threads. libuv would start them on first use, and abort if the app had used up the pids by
  // then.
  access('/', () => undefined);

  const [greeting, unread] = readGreeting();
  const link = new InitLink(LINK_FD, unread);
  link.send(['hello']);
  const { path, environment, ignoredSignals } = greeting;
  const [programPath = '', ...args] = greeting.args;
  const programName = basename(programPath);
  const plainCommand = args[args[0] === '--' && programName !== 'kubexit' ? 1 : 0];
  const env = parseEnvironment(environment);
  // The resolver reads these, and a probe must find the hosts that the app finds.
  for (const name of ['LOCALDOMAIN', 'RES_OPTIONS', 'HOSTALIASES']) if (env[name]) process.env[name] = env[name];
  const inheritance = new Inheritance([0, 1]);
  const child = new InitChild(link, greeting, { args, plainCommand, letGo: () => inheritance.letGo() });
  let onInitKilled = (): void => {
    child.killAfterInit('child');
    die();
  };
  void link.closed.then(() => onInitKilled());
  return {
    form: 'executable',
    programName,
    args,
    env,
    ignoredSignals,
    pid: greeting.pid,
    startedAt: greeting.startedAt,
    path,
    init: () => executableOf(greeting.pid, path),
    child,
    recovery: child.recovery,
    runAs: (user) => ({ user, init: executableOf(greeting.pid, path) }),
    markDirectoryUnused: () => inheritance.markDirectoryUnused(),
    async openMembers(onKilled): Promise<Members> {
      const { InitMembers } = await import('./init-members.js');
      onInitKilled = onKilled;
      return new InitMembers(link, child, path);
    },
    exit(code): Promise<never> {
      link.send([`exit ${code}`]);
      return link.closed.then(die);
    },
  };
}

function die(): never {
  return process.kill(process.pid, 'SIGKILL') as never;
}

/** As with getenv, the first entry of a name wins. */
function parseEnvironment(entries: readonly string[]): Environment {
  const variables = new Map<string, string>();
  for (const entry of entries) {
    const equals = entry.indexOf('=');
    const name = entry.slice(0, equals);
    if (equals > 0 && !variables.has(name)) variables.set(name, entry.slice(equals + 1));
  }
  return Object.fromEntries(variables);
}

/** On a machine with much memory, V8 lets the heap grow to four times what is in use before it collects. */
const GROW_SLOWLY = '--heap-growing-percent=15 --semi-space-growth-factor=1';

const HEAPS = {
  /**
   * By default, V8 grows to several times the supervisor's size in a busy spell, and that counts against the app's
   * memory limit.
   */
  small: {
    afterMs: 500,
    flags: '--optimize-for-size --semi-space-growth-factor=1 --no-turbofan --no-maglev --no-sparkplug',
  },
  server: { afterMs: 200, flags: GROW_SLOWLY },
  /**
   * The heap keeps growing during incremental marking, most of all on a busy machine. Pauses do no harm to a batch
   * command.
   */
  batch: { afterMs: 0, flags: `${GROW_SLOWLY} --no-incremental-marking` },
};

export type Heap = keyof typeof HEAPS;

/** The flags are set late because any V8 flag voids the code cache of Node's own modules, which start-up needs. */
export function tuneHeap(heap: Heap): void {
  const { afterMs, flags } = HEAPS[heap];
  setTimeout(() => void applyFlags(flags, heap === 'small'), afterMs);
}

/**
 * V8 does not collect an idle heap, so the garbage of the start would stay for the app's whole life. The 'last-resort'
 * flavor is what returns the freed pages to the system: a plain `gc()` leaves 2 MiB more.
 */
async function applyFlags(flags: string, collects: boolean): Promise<void> {
  const [{ setFlagsFromString }, { runInNewContext }] = await Promise.all([import('node:v8'), import('node:vm')]);
  setFlagsFromString(`${flags} --expose-gc`);
  if (collects) (runInNewContext('gc') as (options: object) => void)({ type: 'major', flavor: 'last-resort' });
}
