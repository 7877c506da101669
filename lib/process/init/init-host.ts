import { basename } from 'node:path';
import type { Environment } from '../../config/environment.js';
import type { Host } from '../host.js';
import { InitChild } from './init-child.js';
import { InitLink } from './init-link.js';
import { catchableSignals } from '../../io/send-signal.js';

/** The executable: the init is the wrapper that the world sees, and this Node is its supervisor. */
export function openInitHost(): Host {
  // Whoever signals every process of a container reaches the init too, which reports it.
  for (const name of catchableSignals()) process.on(name, () => undefined);
  // It names descriptors that are closed by now.
  delete process.env.LD_PRELOAD;

  const link = new InitLink();
  const { programName, path, environment, ignoredSignals } = link.greeting;
  const args = process.argv.slice(2);
  return {
    form: 'executable',
    programName: basename(programName),
    args,
    env: parseEnvironment(environment),
    ignoredSignals,
    isPid1: process.ppid === 1,
    selfCommand: [path],
    child: new InitChild(link, args),
    exit(code): Promise<never> {
      link.send(`exit ${code}`);
      return new Promise(() => undefined);
    },
  };
}

/** As getenv reads it: the first entry of a name wins. */
function parseEnvironment(entries: readonly string[]): Environment {
  const variables = new Map<string, string>();
  for (const entry of entries) {
    const equals = entry.indexOf('=');
    const name = entry.slice(0, equals);
    if (equals > 0 && !variables.has(name)) variables.set(name, entry.slice(equals + 1));
  }
  return Object.fromEntries(variables);
}
