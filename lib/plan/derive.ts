// The settings under which a wrapped unit behaves as the platform would have had it.
import { awaitsEnd, peerNames } from '../config/dependencies.js';
import type { OptionName } from '../config/options.js';
import { describeRetries } from '../config/platform-restart.js';
import { SIGNALS } from '../config/signals.js';
import type { Derived, Facts, Group, Unit } from './unit.js';
import { isReleasedByRole } from './wrapping.js';

export const DEFAULT_WAIT_MS = 30_000;
const DEFAULT_GRACE_MS = 30_000;
/** What a held TERM leaves the command to stop in, unless a fifth of the grace period is less. */
const STOPPING_MS = 5000;

/** `facts` has those of every unit that is wrapped. */
export function deriveSettings(unit: Unit, own: Facts, group: Group, facts: ReadonlyMap<string, Facts>): Derived {
  const derived: Derived = {
    ...deriveRoles(unit, own, group, facts),
    ...deriveStarting(unit, own, facts),
    ...deriveStopping(unit, own, group),
    ...own.adds,
  };
  const isOpen = ([option, value]: [string, unknown]): boolean =>
    value !== undefined && !(Array.isArray(value) && value.length === 0) && !unit.isSet(option as OptionName);
  return Object.fromEntries(Object.entries(derived).filter(isOpen));
}

/** Whether its wrapper stops it once its work is over. The platform runs no hook then. */
export function isReleased(unit: Unit, group: Group): boolean {
  return unit.role !== 'keystone' && (isReleasedByRole(unit, group) || unit.given.settings['death-deps'].length > 0);
}

/** No wrapper is told of the sidecars that the platform manages, since it would wait for their tombstones. */
function deriveRoles(unit: Unit, own: Facts, group: Group, facts: ReadonlyMap<string, Facts>): Derived {
  const { releaseOn } = group;
  const keystones = group.units.filter(({ name, role }) => role === 'keystone' && facts.has(name));
  const sidecars = group.units.filter(
    (one) => one.role === 'sidecar' && (one === unit || (!one.isManaged && facts.has(one.name))),
  );
  const hasRole = unit.role === 'keystone' || isReleasedByRole(unit, group);
  // Whoever asks for `exit` wants the first end to release.
  const wantsList = unit.role === 'keystone' && releaseOn === 'exit' && !unit.isSet('release-on');
  return {
    keystones: hasRole ? keystones.map(({ name }) => name) : undefined,
    sidecars: hasRole ? sidecars.map(({ name }) => name) : undefined,
    'release-on': releaseOn !== 'exit' && (hasRole || unit.given.settings.preset.length > 0) ? releaseOn : undefined,
    'platform-restart': describeRetries(own.retriedCodes, wantsList),
  };
}

function deriveStarting({ given }: Unit, own: Facts, facts: ReadonlyMap<string, Facts>): Derived {
  const birth = given.settings['birth-deps'];
  const allowance = peerNames(birth).reduce((sum, name) => sum + (facts.get(name)?.readyWithin ?? 0), 0);
  return {
    ready: own.readyProbe && [own.readyProbe],
    'birth-deps': own.awaits,
    // A timeout that is set no longer pauses for a migration.
    'birth-timeout': allowance > DEFAULT_WAIT_MS && !birth.some(awaitsEnd) ? allowance : undefined,
  };
}

function deriveStopping(unit: Unit, own: Facts, group: Group): Derived {
  const { settings } = unit.given;
  const { gracePeriod, leastGracePeriod, stopSignal } = own;
  const preStop = isReleased(unit, group) && !unit.isSet('pre-stop') ? own.preStop : undefined;
  const grace = preStop ? gracePeriod + leastGracePeriod : Math.max(gracePeriod, leastGracePeriod);
  // The platform's TERM follows the end of the work at once, and would cut the delay short.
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
