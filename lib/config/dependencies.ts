import { containerProbe, type ContainerProbe, type PolledProbe, type Probe } from '../probes/probe.js';
import { looksLikeAddress, parseProbe } from '../probes/schemes.js';
import { splitScheme } from './targets.js';
import { BadValue, PEER_CONDITIONS, type PeerCondition, splitCondition, splitLines } from './values.js';

export { containerProbe, type ContainerProbe, type PeerCondition, type Probe };

export interface PeerDependency {
  kind: 'peer';
  label: string;
  name: string;
  condition: PeerCondition;
  /** An exit does not count if the platform will start the peer again. */
  skipsRetried?: true;
}

export type Dependency = PeerDependency | Probe;

/** Splits on commas and newlines. An `exec:` command runs to the end of its line, and `#status=200,204` stays whole. */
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

/** A name with no condition stands for `defaultCondition`. */
export function parseDependency(text: string, defaultCondition: PeerCondition): Dependency {
  const named = splitCondition(text, defaultCondition);
  if (named) return peerDependency(...named);
  if (isCommand(text) || looksLikeAddress(text)) return parseProbe(text, defaultCondition);
  throw new BadValue(`NAME[:${PEER_CONDITIONS.join('|')}] or a probe such as tcp://HOST:PORT`);
}

export function parseReadyProbe(text: string): Probe {
  return parseProbe(text, 'ready');
}

export function parseHealthProbe(text: string): PolledProbe {
  const probe = parseReadyProbe(text);
  if (probe.kind === 'k8s')
    throw new BadValue('a probe that can be tried again and again: to follow a container, use --vital-deps');
  return probe;
}

/** A vital dependency stops the child as soon as it holds, so a probe such as tcp:// would stop every healthy child. */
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

export function awaitsEnd(dependency: Dependency): boolean {
  return 'condition' in dependency && dependency.condition !== 'started' && dependency.condition !== 'ready';
}

export function peerNames(dependencies: readonly Dependency[]): string[] {
  return [...new Set(dependencies.flatMap((dependency) => (dependency.kind === 'peer' ? [dependency.name] : [])))];
}
