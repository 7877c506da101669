// Derives the settings that make a wrapped unit behave as it would on its platform without a wrapper.
import { awaitsEnd, type Dependency, peerNames, reachableFrom } from '../config/dependencies.js';
import type { OptionName, Settings } from '../config/options.js';
import { describeRetries } from '../config/platform-restart.js';
import type { Policy } from '../config/policy.js';
import { LONGEST_BACKOFF_MS } from '../machine/restart.js';
import type { Duration } from '../values/basic.js';
import { SIGNALS } from '../values/signals.js';
import type { Derived, Facts, Group, Unit } from './unit.js';
import { isReleasedByRole } from './wrapping.js';

export const DEFAULT_WAIT_MS = 30_000;
export const DEFAULT_GRACE_MS = 30_000;
/** A held TERM leaves the command this long to stop, or a fifth of the grace period if that is less. */
const STOPPING_MS = 5000;
/** A job must end even if its server is restarted without limit. */
const AWAITED_RESTARTS = 5;

/** `own` are the facts of this unit, and `facts` those of every wrapped unit. */
export function deriveSettings(unit: Unit, own: Facts, group: Group, facts: ReadonlyMap<string, Facts>): Derived {
  const derived: Derived = {
    ...deriveRoles(unit, own, group, facts),
    ready: own.readyProbe && [own.readyProbe],
    'birth-deps': own.awaits,
    ...deriveStopping(unit, own, group),
    ...own.adds,
  };
  const isNeeded = ([option, value]: [string, unknown]): boolean =>
    value !== undefined && !(Array.isArray(value) && value.length === 0) && !unit.isSet(option as OptionName);
  return Object.fromEntries(Object.entries(derived).filter(isNeeded));
}

/** Whether the unit's wrapper stops it when the work is over. The platform does not run its hooks for such a stop. */
export function isReleased(unit: Unit, group: Group): boolean {
  return unit.role !== 'keystone' && (isReleasedByRole(unit, group) || unit.given.settings['death-deps'].length > 0);
}

/** The lists leave out the sidecars that the platform manages, since a wrapper would wait for their tombstones. */
function deriveRoles(unit: Unit, own: Facts, group: Group, facts: ReadonlyMap<string, Facts>): Derived {
  const { releaseOn } = group;
  const keystones = group.units.filter(({ name, role }) => role === 'keystone' && facts.has(name));
  const sidecars = group.units.filter(
    (one) => one.role === 'sidecar' && (one === unit || (!one.isManaged && facts.has(one.name))),
  );
  const hasRole = unit.role === 'keystone' || isReleasedByRole(unit, group);
  // A user who writes `release-on: exit` wants the first exit to count, even if the platform retries it.
  const wantsList = unit.role === 'keystone' && releaseOn === 'exit' && !unit.isSet('release-on');
  return {
    keystones: hasRole ? keystones.map(({ name }) => name) : undefined,
    sidecars: hasRole ? sidecars.map(({ name }) => name) : undefined,
    'release-on': releaseOn !== 'exit' && (hasRole || unit.given.settings.preset.length > 0) ? releaseOn : undefined,
    'platform-restart': describeRetries(own.retriedCodes, wantsList),
  };
}

/**
 * A wrapper waits as long as its peers may take, directly or through others: the longest birth timeout that one of them
 * has set, plus the time that their ready probes allow. The result has only the timeouts that are above the default.
 */
export function deriveBirthTimeouts(
  policies: ReadonlyMap<string, Policy>,
  facts: ReadonlyMap<string, Facts>,
): Map<string, Duration> {
  const waitsOf = ({ birth }: Policy): Dependency[] =>
    birth.filter((dependency) => dependency.kind !== 'peer' || !facts.get(dependency.name)?.isSetupStep);
  const waits = new Map([...policies].map(([name, policy]) => [name, peerNames(waitsOf(policy))]));
  const ownTimeout = (name: string): number => {
    const { birthTimeout = 0, birthTimeoutPauses: isDefault } = policies.get(name) ?? {};
    return isDefault ? 0 : birthTimeout === 'never' ? Infinity : birthTimeout;
  };
  const timeouts = new Map<string, Duration>();
  for (const [name, policy] of policies) {
    const peers = [...reachableFrom(waits, waits.get(name) ?? [])];
    const probesAllow = peers.reduce((sum, peer) => sum + (facts.get(peer)?.readyWithin ?? 0), 0);
    const timeout = Math.max(0, ...peers.map(ownTimeout)) + probesAllow;
    if (timeout === Infinity) timeouts.set(name, 'never');
    // Only the default timeout pauses while an awaited migration runs, so such a wrapper keeps the default.
    else if (timeout > DEFAULT_WAIT_MS && !waitsOf(policy).some(awaitsEnd)) timeouts.set(name, timeout);
  }
  return timeouts;
}

/** How long a wrapper may take to be ready, or to give up, under its `--ready-timeout`. */
export function longestUnready(settings: Settings): number {
  const { restart, 'max-restarts': maxRestarts, 'ready-timeout': readyTimeout } = settings;
  const { 'restart-delay': restartDelay, 'grace-period': gracePeriod } = settings;
  if (readyTimeout === 'never') return 0;
  const restarts = restart === 'no' ? 0 : maxRestarts === 'unlimited' ? AWAITED_RESTARTS : maxRestarts;
  const stopping = gracePeriod === 'never' ? DEFAULT_GRACE_MS : gracePeriod;
  return (
    DEFAULT_WAIT_MS + readyTimeout + restarts * (stopping + Math.max(restartDelay, LONGEST_BACKOFF_MS) + readyTimeout)
  );
}

/** How long to wait for a sidecar if the user does not say. The platform's own probe allows it `allowance`. */
export function sidecarTimeout(allowance: number, settings: Settings): number {
  return Math.max(allowance, longestUnready(settings), DEFAULT_WAIT_MS);
}

function deriveStopping(unit: Unit, own: Facts, group: Group): Derived {
  const { settings } = unit.given;
  const { gracePeriod, leastGracePeriod, stopSignal } = own;
  const preStop = isReleased(unit, group) && !unit.isSet('pre-stop') ? own.preStop : undefined;
  const grace = preStop ? gracePeriod + leastGracePeriod : Math.max(gracePeriod, leastGracePeriod);
  // The platform sends TERM as soon as the work ends, which would cut the stop delay short.
  const guardsDelay = unit.isManaged && settings['stop-delay'] !== 0;
  const choosesSignals = (['stop-signal', 'map-signal', 'signal-scope'] as const).some((option) => unit.isSet(option));
  return {
    'stop-signal': stopSignal === SIGNALS.SIGTERM || unit.isSet('map-signal') ? undefined : stopSignal,
    'uncaught-term': own.isPid1 && !choosesSignals ? 'drop' : undefined,
    'on-term': guardsDelay && settings['death-deps'].length > 0 ? 'hold' : undefined,
    'hold-timeout': guardsDelay || settings['on-term'] === 'hold' ? longestHold(gracePeriod) : undefined,
    'pre-stop': preStop && [preStop],
    'action-timeout': preStop && gracePeriod,
    'grace-period': grace === DEFAULT_GRACE_MS ? undefined : grace,
  };
}

export function longestHold(gracePeriod: number): number {
  return Math.max(gracePeriod - STOPPING_MS, (gracePeriod * 4) / 5);
}
