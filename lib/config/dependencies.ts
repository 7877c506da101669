import { type ExecTarget, type HttpTarget, parseExec, parseHttp, splitScheme } from './targets.js';
import { BadValue, isName } from './values.js';

export const PEER_CONDITIONS = ['started', 'ready', 'exited', 'succeeded', 'failed'] as const;
export type PeerCondition = (typeof PEER_CONDITIONS)[number];

export interface PeerDependency {
  kind: 'peer';
  label: string;
  name: string;
  condition: PeerCondition;
}

export interface ContainerProbe {
  kind: 'k8s';
  label: string;
  container: string;
  condition: PeerCondition;
}

export type Probe =
  | { kind: 'tcp'; label: string; host: string; port: number }
  | { kind: 'unix'; label: string; path: string }
  | { kind: 'file'; label: string; path: string }
  | HttpTarget
  | ExecTarget
  | ContainerProbe;

export type Dependency = PeerDependency | Probe;

/** `bare` is the condition that a name without one stands for. */
export function parseDependency(text: string, bare: PeerCondition): Dependency {
  if (/^[a-z][a-z0-9]*:\//i.test(text)) return parseAddress(text, bare);
  const named = splitCondition(text, bare);
  if (named) return peerDependency(...named);
  if (splitScheme(text)[0] === 'exec') throw new BadValue('a peer or an address: exec: probes are for --ready only');
  if (/:\d+$/.test(text)) throw new BadValue('NAME[:CONDITION], or tcp://HOST:PORT for a port');
  throw new BadValue(`NAME[:${PEER_CONDITIONS.join('|')}] or a probe such as tcp://HOST:PORT`);
}

export function parseReadyProbe(text: string): Probe {
  const [scheme, rest] = splitScheme(text);
  return scheme === 'exec' ? parseExec(rest) : parseAddress(text, 'ready');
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

function parseAddress(text: string, bare: PeerCondition): Probe {
  const [scheme, rest] = splitScheme(text);
  const address = rest.startsWith('//') ? rest.slice(2) : '';
  switch (scheme) {
    case 'http':
    case 'https':
      return parseHttp(text);
    case 'tcp':
      return parseTcp(address);
    case 'unix':
    case 'file':
      if (!/^\/[^\0]+$/.test(address)) throw new BadValue(`${scheme}:///PATH, with three slashes`);
      return { kind: scheme, label: `${scheme}://${address}`, path: address };
    case 'k8s': {
      const named = splitCondition(address, bare);
      if (!named) throw new BadValue(`k8s://CONTAINER[:${PEER_CONDITIONS.join('|')}]`);
      return containerProbe(...named);
    }
    default:
      throw new BadValue('a probe that starts with tcp://, unix://, http://, https://, file://, k8s:// or exec:');
  }
}

function parseTcp(address: string): Probe {
  const { host, port } = parseAuthority(address.replace(/\/$/, '')) ?? {};
  if (host === undefined || port === undefined) throw new BadValue('tcp://HOST:PORT, with a port from 1 to 65535');
  return { kind: 'tcp', label: `tcp://${host}:${port}`, host: host.replace(/^\[|\]$/g, ''), port };
}

/** HOST or HOST:PORT. An IPv6 host keeps its brackets. */
export function parseAuthority(text: string): { host: string; port: number | undefined } | undefined {
  if (!/^[\w.:[\]-]+$/.test(text) || !URL.canParse(`tcp://${text}`)) return undefined;
  const { hostname, port } = new URL(`tcp://${text}`);
  if (port === '0' || text.endsWith(':')) return undefined;
  return { host: hostname, port: port === '' ? undefined : Number(port) };
}

function splitCondition(text: string, bare: PeerCondition): [string, PeerCondition] | undefined {
  const [name = '', word = bare, ...more] = text.split(':');
  const condition = PEER_CONDITIONS.find((candidate) => candidate === word.toLowerCase());
  return isName(name) && condition && more.length === 0 ? [name, condition] : undefined;
}
