// The table of probe schemes. A new kind of server is one row here, and one file that exports `check`.
import { access } from 'node:fs';
import { promisify } from 'node:util';
import { connectTcp, connectUnix } from '../io/connect.js';
import type { CommandContext } from '../io/run-command.js';
import type { RunAs } from '../io/spawn.js';
import { shareInFlight } from '../io/tasks.js';
import { type TimedResult, withDeadline } from '../io/time.js';
import { errorMessage } from '../log/errors.js';
import {
  BadValue,
  type Duration,
  type Environment,
  PEER_CONDITIONS,
  type PeerCondition,
  splitCondition,
  variableIn,
} from '../values/basic.js';
import { filesReadBy, type HttpTarget, parseExec, parseHttp, splitScheme } from '../values/targets.js';
import { readGrpc, readPath, readServer, readTcp, type ServerRules } from './addresses.js';
import {
  type ContainerProbe,
  containerProbe,
  type PolledProbe,
  type ServerProbe,
  type VariableProbe,
} from './probe.js';

interface Checker<Kind> {
  /** Resolves if the probe passes. The message of a rejection is published, so it must hold no secret. */
  check(probe: Kind, context: CommandContext, signal: AbortSignal): Promise<unknown>;
}

interface Scheme<Kind extends PolledProbe = PolledProbe> {
  /** How `--help` shows it. Another name for the same scheme has none. */
  usage?: string;
  /** `address` is what follows the `//`, and `text` is the whole probe. */
  read(url: { scheme: string; address: string; text: string }): Kind;
  /** A protocol's code is loaded only by a wrapper that speaks it. */
  load(): Checker<Kind> | Promise<Checker<Kind>>;
  /** Each attempt costs a process or a login, so attempts are further apart. */
  isCostly?: true;
}

/** Checks that a row's reader and its checker are for the same kind of probe. */
const row = <Kind extends PolledProbe>(scheme: Scheme<Kind>): Scheme => scheme;

function server(load: Scheme<ServerProbe>['load'], rules: ServerRules & Pick<Scheme, 'usage' | 'isCostly'>): Scheme {
  return row({ ...rules, read: ({ scheme, address }) => readServer(scheme, address, rules), load });
}

// node:fs/promises would add 2 ms to the start of every wrapper.
const fileExists = shareInFlight(promisify(access));
const reachAs = async (runAs: RunAs, how: 'connect' | 'find', path: string): Promise<unknown> =>
  (await import('../io/as-user.js')).reachAs(runAs, how, path);
const http = (): Promise<Checker<HttpTarget>> => import('./http.js');
const postgres = (): Promise<Checker<ServerProbe>> => import('./postgres.js');
const mysql = (): Promise<Checker<ServerProbe>> => import('./mysql.js');
const redis = (): Promise<Checker<ServerProbe>> => import('./redis.js');

const SCHEMES = new Map<string, Scheme>(
  Object.entries({
    tcp: row({
      usage: 'tcp://HOST:PORT',
      read: ({ address }) => readTcp(address),
      load: () => ({ check: ({ host, port }, _, signal) => connectTcp(host, port, signal) }),
    }),
    unix: row({
      usage: 'unix:///PATH',
      read: ({ address }) => readPath('unix', address),
      load: () => ({
        check: ({ path }, { runAs }, signal) => (runAs ? reachAs(runAs, 'connect', path) : connectUnix(path, signal)),
      }),
    }),
    file: row({
      usage: 'file:///PATH',
      read: ({ address }) => readPath('file', address),
      load: () => ({ check: ({ path }, { runAs }) => (runAs ? reachAs(runAs, 'find', path) : fileExists(path)) }),
    }),
    exec: row({
      usage: 'exec:COMMAND',
      read: ({ text }) => parseExec(splitScheme(text)[1]),
      load: () => import('./exec.js'),
      isCostly: true,
    }),
    http: row({ usage: 'http(s)://URL', read: ({ text }) => readHttp(text), load: http }),
    https: row({ read: ({ text }) => readHttp(text), load: http }),
    grpc: row({
      usage: 'grpc://HOST:PORT[/SERVICE]',
      read: ({ address }) => readGrpc(address),
      load: () => import('./grpc.js'),
    }),
    postgres: server(postgres, { usage: 'postgres://HOST', port: 5432, hasTls: true, isCostly: true }),
    postgresql: server(postgres, { port: 5432, hasTls: true, isCostly: true }),
    mysql: server(mysql, { usage: 'mysql://HOST', port: 3306, isCostly: true }),
    mariadb: server(mysql, { port: 3306, isCostly: true }),
    redis: server(redis, { usage: 'redis://HOST', port: 6379, tlsScheme: 'rediss' }),
    rediss: server(redis, { port: 6379, hasTls: true }),
    env: row({
      usage: 'env:NAME',
      read: ({ text }) => readVariable(text),
      load: () => ({ check: checkVariable }),
      isCostly: true,
    }),
  }),
);

export const PROBE_USAGES = [
  'HOST:PORT',
  ...[...SCHEMES.values()].flatMap(({ usage }) => usage ?? []),
  'k8s://CONTAINER[:CONDITION]',
];

const HOST_AND_PORT = /^[^/]*:\d+$/;

/** Whether the text is meant as an address, even if it is a bad one. */
export function looksLikeAddress(text: string): boolean {
  return /^([a-z][a-z0-9]*:\/|env:)/i.test(text) || HOST_AND_PORT.test(text);
}

/** `k8s://CONTAINER` with no condition stands for `defaultCondition`. */
export function parseProbe(text: string, defaultCondition: PeerCondition): PolledProbe | ContainerProbe {
  const [scheme, rest] = splitScheme(text);
  // This comes before the table, since redis:6379 is a port of a host named redis.
  if (scheme !== 'exec' && HOST_AND_PORT.test(text)) return readTcp(text);
  if (scheme === 'log')
    throw new BadValue(`another probe: log: is for the ready of a process of epitaph up, which sees its output`);
  const address = rest.startsWith('//') ? rest.slice(2) : '';
  if (scheme !== 'k8s') return schemeNamed(scheme).read({ scheme, address, text });
  const named = splitCondition(address, defaultCondition);
  if (!named) throw new BadValue(`k8s://CONTAINER[:${PEER_CONDITIONS.join('|')}]`);
  return containerProbe(...named);
}

/** Tries a probe once, and never rejects. The `error` of the result is safe to publish. */
export function attemptProbe(
  probe: PolledProbe,
  context: CommandContext,
  timeout: Duration,
  abort?: AbortSignal,
): Promise<TimedResult<void>> {
  return withDeadline(timeout, abort, async (signal) => {
    const checker = await schemeOf(probe).load();
    await checker.check(probe, context, signal);
  });
}

/** For a user, a helper process reaches each path. */
export function isCostly(probe: PolledProbe, { runAs }: CommandContext): boolean {
  const hasPath = probe.kind === 'unix' || probe.kind === 'file';
  return schemeOf(probe).isCostly === true || (runAs !== undefined && (hasPath || filesReadBy(probe).length > 0));
}

/** JDBC, SQLAlchemy and Rails name their driver in the scheme of a database's URL. After a ; JDBC has a syntax of its own. */
const DRIVER_URL = /^(?:jdbc:(?!.*;))?(postgres(?:ql)?|mysql|mariadb)(?:\+\w+|2)?:(?=\/\/)/i;

/** Reads the probe that a variable holds. No message shows the value, which may hold a password. */
export function valueOfProbe<Parsed extends { kind: string }>(
  { variable }: VariableProbe,
  env: Environment,
  parse: (text: string) => Parsed,
): Parsed {
  const usage = 'a probe such as postgres://HOST or HOST:PORT';
  const text = variableIn(env, variable)?.trim().replace(DRIVER_URL, '$1:');
  if (!text) throw new BadValue(`${usage} in ${variable}, which is ${text === undefined ? 'not set' : 'empty'}`);
  try {
    // A password alone would pass for the name of a peer, and be logged.
    const parsed = looksLikeAddress(text) || splitScheme(text)[0] === 'exec' ? parse(text) : undefined;
    if (!parsed || parsed.kind === 'peer' || parsed.kind === 'env') throw new BadValue(usage);
    return parsed;
  } catch (error) {
    throw error instanceof BadValue ? new BadValue(`${variable} to hold ${error.message}`) : error;
  }
}

export function parsePolledProbe(text: string): PolledProbe {
  const probe = parseProbe(text, 'ready');
  if (probe.kind === 'k8s')
    throw new BadValue('a probe that can be tried again and again: to follow a container, use --vital-deps');
  return probe;
}

function readVariable(text: string): VariableProbe {
  const [, variable] = splitScheme(text);
  if (!/^[a-z_]\w*$/i.test(variable)) throw new BadValue('env:NAME, with the name of a variable and no $');
  return { kind: 'env', label: `env:${variable}`, variable };
}

async function checkVariable(probe: VariableProbe, context: CommandContext, signal: AbortSignal): Promise<unknown> {
  const env = (await context.readEnv?.()) ?? context.env;
  let actual: PolledProbe;
  try {
    actual = valueOfProbe(probe, env, parsePolledProbe);
  } catch (error) {
    throw new Error(`expected ${errorMessage(error)}`, { cause: error });
  }
  return (await schemeOf(actual).load()).check(actual, { ...context, env }, signal);
}

function schemeOf(probe: PolledProbe): Scheme {
  return schemeNamed(probe.kind === 'server' ? probe.scheme : probe.kind);
}

function schemeNamed(name: string): Scheme {
  const scheme = SCHEMES.get(name);
  if (!scheme) throw new BadValue(`a probe: ${PROBE_USAGES.join(', ')}`);
  return scheme;
}

function readHttp(text: string): HttpTarget {
  const probe = parseHttp(text);
  if (probe.settings.method) throw new BadValue('no method=, which is for actions: a probe always sends a GET');
  return probe;
}
