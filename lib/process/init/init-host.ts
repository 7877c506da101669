import { access } from 'node:fs';
import { basename } from 'node:path';
import type { Environment } from '../../config/environment.js';
import { catchableSignals } from '../../io/send-signal.js';
import type { Host } from '../host.js';
import { Inheritance } from '../inheritance.js';
import type { Members } from '../members.js';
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
    child,
    succession: child.succession,
    forgoDirectory: () => inheritance.forgoDirectory(),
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
