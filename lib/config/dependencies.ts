import { parseAuthority, parseService, type ServiceProbe } from './services.js';
import { type ExecTarget, type HttpTarget, parseExec, parseHttp, splitScheme } from './targets.js';
import { BadValue, isName, splitLines } from './values.js';

export { parseAuthority };

export const PEER_CONDITIONS = ['started', 'ready', 'exited', 'succeeded', 'failed'] as const;
export type PeerCondition = (typeof PEER_CONDITIONS)[number];

export interface PeerDependency {
  kind: 'peer';
  label: string;
  name: string;
  condition: PeerCondition;
  /** An end with a code that the platform retries does not count. */
  skipsRetried?: true;
}

export interface ContainerProbe {
  kind: 'k8s';
  label: string;
  container: string;
  condition: PeerCondition;
}

export type Probe =
  | ServiceProbe
  | { kind: 'unix'; label: string; path: string }
  | { kind: 'file'; label: string; path: string }
  | HttpTarget
  | ExecTarget
  | ContainerProbe;

export type Dependency = PeerDependency | Probe;

const HOST_AND_PORT = /^[^/]*:\d+$/;
const PROBES = 'HOST:PORT, exec:COMMAND, or a URL of tcp, unix, http, https, grpc, postgres, mysql, redis, file or k8s';

/** Splits a list, in which a command keeps the commas of the rest of its line, and `#status=200,204` keeps its own. */
export function splitDependencies(text: string): string[] {
  return splitLines(text).flatMap((line) => {
    const pieces = line.split(',');
    const command = pieces.findIndex((piece) => isCommand(piece.trim()));
    if (command >= 0) pieces.push(pieces.splice(command).join(','));
    const items: string[] = [];
    for (const piece of pieces) {
      const isStatus = /^\s*\d(\d\d|xx)(-\d{3})?\s*(&|$)/i.test(piece) && /[#&]status=[^&]*$/i.test(items.at(-1) ?? '');
      items.push(isStatus ? `${items.pop()},${piece}` : piece);
    }
    return items.map((item) => item.trim()).filter(Boolean);
  });
}

/** `exec:ready` is a peer named exec. */
function isCommand(text: string): boolean {
  return splitScheme(text)[0] === 'exec' && !splitCondition(text, 'ready');
}

/** `bare` is the condition that a name without one stands for. */
export function parseDependency(text: string, bare: PeerCondition): Dependency {
  const named = splitCondition(text, bare);
  if (named) return peerDependency(...named);
  if (isCommand(text) || /^[a-z][a-z0-9]*:\//i.test(text) || HOST_AND_PORT.test(text)) return parseProbe(text, bare);
  throw new BadValue(`NAME[:${PEER_CONDITIONS.join('|')}] or a probe such as tcp://HOST:PORT`);
}

export function parseReadyProbe(text: string): Probe {
  return parseProbe(text, 'ready');
}

export function parseHealthProbe(text: string): Exclude<Probe, ContainerProbe> {
  const probe = parseReadyProbe(text);
  if (probe.kind === 'k8s')
    throw new BadValue('a probe that can be tried again and again: to follow a container, use --vital-deps');
  return probe;
}

/** A vital dependency fires when it holds, so one that holds while all is well would stop every healthy child. */
export function parseVitalDependency(text: string): Dependency {
  const dependency = parseDependency(text, 'exited');
  if (dependency.kind !== 'file' && !awaitsEnd(dependency)) {
    throw new BadValue('something that ends: NAME[:exited|failed|succeeded], k8s://CONTAINER or file:///PATH');
  }
  return dependency;
}

export function peerDependency(name: string, condition: PeerCondition): PeerDependency {
  return { kind: 'peer', label: `${name}:${condition}`, name, condition };
}

export function containerProbe(container: string, condition: PeerCondition): ContainerProbe {
  return { kind: 'k8s', label: `k8s://${container}:${condition}`, container, condition };
}

export function awaitsEnd(dependency: Dependency): boolean {
  return 'condition' in dependency && dependency.condition !== 'started' && dependency.condition !== 'ready';
}

export function peerNames(dependencies: readonly Dependency[]): string[] {
  return [...new Set(dependencies.flatMap((dependency) => (dependency.kind === 'peer' ? [dependency.name] : [])))];
}

function parseProbe(text: string, bare: PeerCondition): Probe {
  const [scheme, rest] = splitScheme(text);
  if (scheme === 'exec') return parseExec(rest);
  // Before the schemes, since redis:6379 is a port of a host named redis.
  if (HOST_AND_PORT.test(text)) return parseProbe(`tcp://${text}`, bare);
  const address = rest.startsWith('//') ? rest.slice(2) : '';
  switch (scheme) {
    case 'http':
    case 'https': {
      const probe = parseHttp(text);
      if (probe.settings.method) throw new BadValue('no method=, which is for actions: a probe always sends a GET');
      return probe;
    }
    case 'unix':
    case 'file':
      if (!/^\/[^\0]+$/.test(address)) throw new BadValue(`${scheme}:///PATH, with three slashes`);
      return { kind: scheme, label: `${scheme}://${address}`, path: address };
    case 'k8s': {
      const named = splitCondition(address, bare);
      if (!named) throw new BadValue(`k8s://CONTAINER[:${PEER_CONDITIONS.join('|')}]`);
      return containerProbe(...named);
    }
    default: {
      const probe = parseService(scheme, address);
      if (!probe) throw new BadValue(`a probe: ${PROBES}`);
      return probe;
    }
  }
}

function splitCondition(text: string, bare: PeerCondition): [string, PeerCondition] | undefined {
  const [name = '', word = bare, ...more] = text.split(':');
  const condition = PEER_CONDITIONS.find((candidate) => candidate === word.toLowerCase());
  return isName(name) && condition && more.length === 0 ? [name, condition] : undefined;
}
