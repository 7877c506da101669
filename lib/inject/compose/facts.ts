// What Docker would do for a service that had no wrapper, and the settings that only compose calls for.
import { parseReadyProbe, peerNames } from '../../config/dependencies.js';
import { parseSignal } from '../../config/signals.js';
import { BadValue, type OneOff } from '../../config/values.js';
import { quoted } from '../../log/text.js';
import { isReleased } from '../../plan/derive.js';
import type { Derived, Facts, Group } from '../../plan/unit.js';
import type { Circumstances, Member } from './member.js';
import { hasVariable, plain } from './model.js';
import { readHealthcheck } from './readiness.js';
import type { Request } from './request.js';
import { restartPolicy, RETRIED_CODES } from './restarts.js';

/** Stands for a time that a variable gives, in a sum that has to be written out. */
const UNKNOWN_TIME_MS = 60_000;

export interface Surroundings {
  group: Group<Member>;
  request: Request;
  circumstances: Circumstances;
  /** The sidecars that have a gate. */
  gated: readonly Member[];
  runId: string | undefined;
}

export function readFacts(member: Member, surroundings: Surroundings): Facts {
  const { group, circumstances, gated, runId } = surroundings;
  const isAwaited = gated.includes(member) || isNamedIn(member, 'birth-deps', group);
  const check = isAwaited ? readHealthcheck(member, circumstances.isSaved) : undefined;
  const text = check?.probe?.text;
  const restartsItself = takesOverRestarts(member, group);
  return {
    readyProbe: text === undefined ? undefined : { ...parseReadyProbe(plain(text)), text },
    readyWithin: check?.allowanceMs ?? 0,
    retriedCodes: RETRIED_CODES[restartsItself ? 'on-failure' : restartPolicy(member.service).when],
    stopSignal: stopSignalOf(member),
    gracePeriod: member.service.gracePeriod,
    leastGracePeriod: 0,
    preStop: undefined,
    isPid1: false,
    awaits: [],
    adds: {
      'run-id': runId,
      // Any service may be scaled.
      replicas: 'yes',
      order: 'platform',
      // `epitaph compose` knows which container is a one-off, and says so.
      'one-off': circumstances.isSaved && !isWork(member, group) ? howToTellOneOffs(member, surroundings) : undefined,
      // A restart in place would hide the end from a peer that is to fail over it.
      ...(restartsItself &&
        !member.isSet('restart') &&
        !isNamedIn(member, 'vital-deps', group) && { restart: 'always', 'max-restarts': 'unlimited' }),
      ...(member.role === 'keystone' && lingering(group)),
      ...(holdsTerm(member, surroundings.request) && holding(member, surroundings.request)),
    },
  };
}

/** A released helper exits 0, so Docker may restart it only on a failure. Its wrapper restarts it after other ends. */
export function takesOverRestarts(member: Member, group: Group): boolean {
  return isReleased(member, group) && restartPolicy(member.service).when === 'always';
}

/** Whether it is the work that others are released after. Its one-off counts as the service does. */
export function isWork(member: Member, group: Group<Member>): boolean {
  if (member.role === 'keystone' && group.releaseOn !== 'never') return true;
  return isNamedIn(member, 'death-deps', group) && !isReleased(member, group);
}

/** Compose stops a sidecar last anyway, so only one that asks for it holds a TERM. */
export function holdsTerm({ service, given, isSet }: Member, { sidecars }: Request): boolean {
  return (
    sidecars.includes(service) && (isSet('on-term') ? given.settings['on-term'] === 'hold' : isSet('hold-timeout'))
  );
}

function holding({ name, role }: Member, { keystones }: Request): Derived {
  const roles: Derived = {
    keystones: keystones.map((keystone) => keystone.name),
    sidecars: [name],
    'release-on': 'never',
  };
  return { 'on-term': 'hold', ...(role === undefined && roles) };
}

/** A `compose run` that found the last one's helpers still stopping would not start them again. */
function lingering(group: Group<Member>): Derived {
  const sidecars = group.units.filter(({ role }) => role === 'sidecar');
  const others = group.units.filter(({ role }) => role === 'unlisted');
  const timeOf = ({ service, given }: Member): number => {
    const delay = given.settings['stop-delay'];
    const isUnknown =
      delay === 'never' ||
      hasVariable([service.written.stop_grace_period, service.extension.options.get('stop-delay')]);
    return isUnknown ? UNKNOWN_TIME_MS : delay + service.gracePeriod;
  };
  const linger = sidecars.reduce((sum, sidecar) => sum + timeOf(sidecar), Math.max(0, ...others.map(timeOf)));
  if (linger === 0) return {};
  // A keystone lingers for those in its list of sidecars, which end last. With none, the list names the other helpers.
  return sidecars.length > 0 ? { linger } : { linger, sidecars: others.map(({ name }) => name) };
}

function isNamedIn({ name }: Member, option: 'birth-deps' | 'death-deps' | 'vital-deps', { units }: Group): boolean {
  return units.some(({ given }) => peerNames(given.settings[option]).includes(name));
}

function howToTellOneOffs(member: Member, { group, circumstances }: Surroundings): OneOff | undefined {
  const { written, resolved } = member.service;
  const hasNameServer = !circumstances.engine.isPodman && (written.network_mode ?? written.runtime) === undefined;
  if (hasNameServer) return `ask:${written.container_name ?? `\${COMPOSE_PROJECT_NAME}-${member.name}`}`;
  if (!resolved.stdin_open && !resolved.tty) return 'stdin';
  if (!isReleased(member, group)) return undefined;
  return member.service.refuse(
    `with stdin_open or tty, and without Docker's name server, its wrapper cannot tell the service from a one-off command: use \`epitaph compose\`, or give --skip ${member.name}`,
  );
}

function stopSignalOf({ service, image, isSet }: Member): number | undefined {
  const signal = service.resolved.stop_signal ?? image?.stopSignal;
  try {
    return signal === undefined || isSet('stop-signal') ? undefined : parseSignal(String(signal));
  } catch (error) {
    if (!(error instanceof BadValue)) throw error;
    return service.refuse(`its stop signal ${quoted(String(signal))} is no signal: set stop_signal to one`);
  }
}
